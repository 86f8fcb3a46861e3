#include "gpu/wait.h"

#include <algorithm>

#include "gpu/capture.h"
#include "gpu/sharing.h"
#include "gpu/stream.h"

namespace rankle::gpu {
namespace {

using world::Note;
using world::NoteKind;

constexpr const char* kBarrierAdvice =
    "create the collective's stream with cudaStreamNonBlocking, or keep this work off the legacy default stream";

// The unfinished collectives that a wait is behind.
struct Behind {
  std::vector<const Work*> by_name;
  std::vector<const Work*> needless;
};

Behind collectives_behind(std::span<const Edge> targets) {
  Behind behind;
  if (process().pending_collectives == 0) return behind;
  const uint64_t visit = ++process().visits;
  std::vector<Work*> anyway;
  std::vector<Work*> named;
  std::vector<Work*> implicit;
  const auto add = [&](std::span<const Edge> edges, std::vector<Work*>& same_kind) {
    for (const Edge& edge : edges) {
      const bool is_anyway = edge.kind == Edge::kAnyway || &same_kind == &anyway;
      (is_anyway ? anyway : edge.kind == Edge::kImplicit ? implicit : same_kind).push_back(edge.work.get());
    }
  };
  const auto walk = [&](std::vector<Work*>& pending, std::vector<const Work*>& found) {
    while (!pending.empty()) {
      Work* work = pending.back();
      pending.pop_back();
      if (work->done || std::exchange(work->visit, visit) == visit) continue;
      if (work->collective != nullptr) found.push_back(work);
      if (work->previous != nullptr) pending.push_back(work->previous);
      add(work->gate.after, pending);
    }
  };
  add(targets, named);
  walk(anyway, behind.by_name);
  walk(named, behind.by_name);
  walk(implicit, behind.needless);
  return behind;
}

// A collective that has not started holds nobody up; whatever is ahead of it does.
const Work* first_running(const std::vector<const Work*>& collectives) {
  const Work* first = nullptr;
  for (const Work* work : collectives) {
    const bool running = work->started_at != trace::kForever && work->gate.open();
    if (running && (first == nullptr || work->started_at < first->started_at)) first = work;
  }
  return first;
}

Hang judge(const Behind& behind) {
  if (first_running(behind.needless) != nullptr) return Hang::kImplicit;
  const auto is_stuck = [](const Work* work) { return work->collective->stuck_by_fault(); };
  return std::any_of(behind.by_name.begin(), behind.by_name.end(), is_stuck) ? Hang::kBehindFault : Hang::kPlain;
}

std::string describe_work(const Work& work) {
  const std::string what = work.collective != nullptr ? work.collective->describe() : describe(work.task.origin);
  return text(what, " on ", work.stream->name);
}

Note stall_note(const Work& collective, Nanos waited, const char* advice) {
  world::Journal& journal = platform::journal();
  return {.kind = NoteKind::kStall,
          .actor = platform::self(),
          .number = waited,
          .text = journal.intern(thread().origin.call),
          .stack = here().stack,
          .other_text = journal.intern(collective.collective->describe()),
          .other_stack = collective.task.origin.stack,
          .advice = journal.intern(advice)};
}

void note_stall(const Work& collective, Nanos waited, const char* advice) {
  world::Journal& journal = platform::journal();
  journal.add(stall_note(collective, waited, advice));
  for (const Collective::Absent& absent : collective.collective->absent()) {
    journal.add(Note{.kind = NoteKind::kAbsentRank,
                     .actor = absent.actor,
                     .rank = absent.rank,
                     .text = journal.intern(absent.doing)});
  }
}

[[noreturn]] void report_stall(const Gate& gate, const Work& collective, Nanos since, const char* advice) {
  world::Journal& journal = platform::journal();
  const Origin origin = here();
  note_stall(collective, platform::now() - since, advice);
  const Blocked blocked = explain(gate.after);
  journal.add(Note{.kind = NoteKind::kWait,
                   .actor = platform::self(),
                   .number = since,
                   .text = journal.intern(origin.call),
                   .stack = origin.stack,
                   .other_text = journal.intern(blocked.what)});
  for (const ActorId blocker : blocked.blockers) journal.add(Note{.kind = NoteKind::kBlocker, .actor = blocker});
  platform::report(trace::FindingKind::kSyncStall,
                   text(origin.call, " waits beyond the stall limit for a collective that it did not ask for: ",
                        collective.collective->describe()),
                   origin.site);
}

// Whether no wait from this call site has been as long. Only those are noted.
bool is_longest_stall(Nanos waited) {
  auto& longest = process().longest_stalls;
  const uint64_t site = trace::mix(thread().origin.site, here().stack);
  const auto known = std::find_if(longest.begin(), longest.end(), [&](auto& entry) { return entry.first == site; });
  if (known == longest.end()) {
    longest.emplace_back(site, waited);
    return true;
  }
  return std::exchange(known->second, std::max(known->second, waited)) < waited;
}

void sleep_until_open(Gate& gate, const char* advice) {
  const Nanos limit = platform::settings().stall_limit;
  const Nanos began = platform::now();
  const std::vector<const Work*> needless = collectives_behind(gate.after).needless;
  const std::shared_ptr<const Work> last = needless.empty() ? nullptr : needless.front()->shared_from_this();
  Nanos since = trace::kForever;  // When a collective began to hold this thread up.
  Nanos deadline = needless.empty() ? trace::kForever : began + limit + 1;
  // A timeout may be made to fire early, which would be no stall.
  const world::Timer timer = platform::settings().early_timeouts ? world::Timer::kWork : world::Timer::kTimeout;
  const auto describe = [&] {
    const Work* holder = first_running(collectives_behind(gate.after).needless);
    if (holder != nullptr) note_stall(*holder, platform::now() - began, advice);
    return explain(gate.after);
  };

  gate.sleeper = platform::self();
  while (!gate.open()) {
    platform::block({thread().origin, describe, deadline, timer});
    std::erase(process().stall_watchers, platform::self());
    if (gate.open() || needless.empty()) continue;
    const Work* holder = first_running(collectives_behind(gate.after).needless);
    if (holder == nullptr) {
      since = deadline = trace::kForever;
      process().stall_watchers.push_back(platform::self());
      continue;
    }
    since = std::min(since, std::max(began, holder->started_at));
    if (platform::now() - since > limit) report_stall(gate, *holder, since, advice);
    deadline = since + limit + 1;
  }
  const Nanos waited = std::min(platform::now() - began, limit);
  if (last == nullptr || !is_longest_stall(waited)) return;
  Note short_stall = stall_note(*last, waited, advice);
  short_stall.flag = true;
  platform::journal().add(short_stall);
}

// Takes one step, whether it has to wait or not.
void pass(std::span<const Edge> targets, const char* advice) {
  Gate gate;
  for (const Edge& edge : targets) gate.add(edge);
  if (gate.open()) {
    host_step(kNoTopic, Access::kRead);
  } else {
    sleep_until_open(gate, advice != nullptr ? advice : kBarrierAdvice);
  }
  for (const Edge& edge : targets) platform::follow(edge.work->topic());
}

void pass_unless_known(std::span<const Edge> targets, const char* advice) {
  const auto is_known = [](const Edge& edge) { return edge.work->done && process().clock.covers(edge.work->epoch); };
  if (!std::all_of(targets.begin(), targets.end(), is_known)) pass(targets, advice);
}

// Neither clock may stay behind the other.
void align_clocks(const Work& work) {
  platform::advance_clock(first_edition() ? work.time : std::max(work.time, work.seen_at));
  thread().device_time = std::max(thread().device_time, first_edition() ? work.time : platform::now());
}

void learn(const Work& work) {
  Process& self = process();
  align_clocks(work);
  if (self.clock.covers(work.epoch)) return;
  platform::touch(work.stream->context->topic, Access::kWrite);
  self.clock.join(work.clock);
  self.clock.join(work.epoch);
  exchange_clocks(Access::kWrite);
}

}  // namespace

void wait_for(std::vector<Edge> targets, const char* advice) {
  pass_unless_known(targets, advice);
  for (const Edge& edge : targets) learn(*edge.work);
}

void wait_without_order(std::vector<Edge> targets, const char* advice) {
  if (first_edition()) return wait_for(std::move(targets), advice);
  pass_unless_known(targets, advice);
  for (const Edge& edge : targets) align_clocks(*edge.work);
}

cudaError_t poll(std::span<const Edge> targets) {
  for (const Edge& edge : targets) platform::touch(edge.work->topic(), Access::kRead);
  if (std::any_of(targets.begin(), targets.end(), [](const Edge& edge) { return !edge.work->done; })) {
    const Blocked blocked = detailed() ? explain(targets) : Blocked{.hang = judge(collectives_behind(targets))};
    platform::note_poll(blocked.what, blocked.hang);
    return cudaErrorNotReady;
  }
  for (const Edge& edge : targets) learn(*edge.work);
  return process().sticky_error;
}

void await_room(const WorkPtr& first) {
  const Edge edge{first};
  pass({&edge, 1}, nullptr);
}

void add_everything(Context& context, std::vector<Edge>& edges) {
  platform::touch(context.topic, Access::kWrite);
  for (const Stream* stream : context.streams) {
    if (stream->tail != nullptr) edges.push_back({stream->tail, Edge::kImplicit});
  }
  if (context.barrier != nullptr) edges.push_back({context.barrier, Edge::kImplicit});
}

void drain(std::span<Context* const> contexts, const char* advice) {
  std::vector<Edge> edges;
  for (Context* context : contexts) add_everything(*context, edges);
  wait_for(std::move(edges), advice);
}

void may_drain(Context& context, const char* advice) {
  if (strict()) {
    std::vector<Edge> edges;
    add_everything(context, edges);
    return wait_without_order(std::move(edges), advice);
  }
  if (process().pending_collectives == 0) return;
  for (const Stream* stream : context.streams) {
    if (std::none_of(stream->queue.begin(), stream->queue.end(), [](auto& work) { return !!work->collective; }))
      continue;
    return platform::journal().remark(
        text(thread().origin.call, " was called behind an unfinished collective. It may wait for it on real hardware; ",
             "--strict makes it wait."));
  }
}

cudaError_t synchronize(Context& context) {
  host_step(context.topic, Access::kWrite);
  RANKLE_TRY(check_not_captured(context));
  drain(context, "wait for the stream or event that you need, with cudaStreamSynchronize or cudaEventSynchronize");
  return process().sticky_error;
}

void drain_to_load(Context& context, const char* kernel) {
  const std::string advice =
      text("launch ", describe(Origin{.kernel = kernel, .operation = thread().origin.operation}),
           " once before the collective is queued, ", "or turn lazy loading off with CUDA_MODULE_LOADING=EAGER");
  std::vector<Edge> edges;
  add_everything(context, edges);
  if (strict()) context.loading = edges;
  if (thread().named_stream != nullptr && !first_edition()) {
    for (const Edge& edge : frontier(*thread().named_stream)) edges.push_back({edge.work, Edge::kAnyway});
  }
  wait_without_order(std::move(edges), advice.c_str());
  context.loading.clear();
}

void await_loading(Context& context) {
  if (context.loading.empty()) return;
  wait_without_order(context.loading, "turn lazy loading off with CUDA_MODULE_LOADING=EAGER");
}

Blocked explain(std::span<const Edge> targets) {
  const Behind behind = collectives_behind(targets);
  Blocked blocked{.hang = judge(behind)};
  const Work* first = nullptr;
  for (const Edge& edge : targets) {
    if (edge.work->done) continue;
    if (first == nullptr) first = edge.work.get();
    blocked.blockers.push_back(edge.work->stream->actor);
  }
  if (const Work* holder = first_running(behind.needless)) {
    blocked.what = text(describe_work(*holder), ", which it did not ask for");
  } else if (const Work* named = first_running(behind.by_name)) {
    blocked.what = describe_work(*named);
  } else if (first != nullptr) {
    blocked.what = describe_work(*first);
  }
  return blocked;
}

}  // namespace rankle::gpu
