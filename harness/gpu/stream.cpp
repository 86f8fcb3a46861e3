#include "gpu/stream.h"

#include <algorithm>

#include "gpu/capture.h"
#include "gpu/host_access.h"
#include "gpu/shared.h"
#include "gpu/sharing.h"
#include "gpu/wait.h"

namespace rankle::gpu {
namespace {

constexpr Nanos kShortestWork = trace::kMicrosecond;
constexpr Nanos kLongestLead = trace::kMillisecond;
// The clock moves a little whenever the program is busy. Shorter pauses than this do not show in a stream's timestamps,
// so that timing a kernel gives one answer in all schedules.
constexpr Nanos kShortestPause = 2 * trace::kMillisecond;
constexpr size_t kStreamsBeforeRetiring = 32;

// A destroyed stream's actor ends, and its place in the clocks passes on once the host has waited for its work. This
// is put off until there are many streams: each such step could come before or after the program's exit, which would
// multiply the schedules of an exhaustive search.
void retire_streams(Context& context) {
  if (context.streams.size() < kStreamsBeforeRetiring) return;
  std::erase_if(context.streams, [](Stream* stream) {
    if (!stream->destroyed || !stream->queue.empty()) return false;
    if (!std::exchange(stream->retired, true) && stream->idle) platform::wake(stream->actor);
    if (!process().clock.covers(stream->last)) return false;
    process().free_slots.push_back(stream->last);
    stream->tail = nullptr;
    stream->clock = {};
    return true;
  });
}

void give_slot(Stream& stream) {
  retire_streams(*stream.context);
  auto& free_slots = process().free_slots;
  if (free_slots.empty()) free_slots.push_back({shared().slots++, 0});
  stream.last = free_slots.back();
  free_slots.pop_back();
  stream.has_slot = true;
  stream.time = platform::now();
  stream.context->streams.push_back(&stream);
  if (detailed()) platform::label(stream.topic, stream.name);
}

void sleep_at_gate(Work& work, Gate& gate) {
  gate.sleeper = platform::self();
  platform::block({work.task.origin, [&] {
                     Blocked blocked = explain(gate.after);
                     blocked.hang = Hang::kPlain;  // Only a thread can stall.
                     blocked.stack = work.task.origin.stack;
                     return blocked;
                   }});
  gate.sleeper = kNone;
}

// Takes one step, whether it has to wait or not. Null when the stream is gone.
WorkPtr next_work(Stream& stream) {
  if (!stream.queue.empty() && stream.queue.front()->gate.open()) {
    const Work& work = *stream.queue.front();
    platform::step(trace::OpKind::kGpuWork, work.task.origin, kNoTopic, Access::kRead);
  }
  while (stream.queue.empty() || !stream.queue.front()->gate.open()) {
    if (!stream.queue.empty()) {
      sleep_at_gate(*stream.queue.front(), stream.queue.front()->gate);
    } else if (stream.retired) {
      return nullptr;
    } else {
      stream.idle = true;
      platform::block({Origin{.call = "idle"}, [&] {
                         if (stream.queue.empty()) return Blocked{.what = "work", .hang = Hang::kIdle};
                         const Work& work = *stream.queue.front();
                         Blocked blocked = explain(work.gate.after);
                         return Blocked{text(blocked.what, ", before its ", describe(work.task.origin)), Hang::kPlain,
                                        std::move(blocked.blockers), work.task.origin.stack};
                       }});
      stream.idle = false;
    }
  }
  return stream.queue.front();
}

void start(Work& work) {
  Stream& stream = *work.stream;
  platform::follow(subtopic(work.topic(), "queued"));
  stream.clock.join(work.clock);
  work.time = std::max(work.time, stream.time);
  work.seen_at = std::max(work.seen_at, stream.seen_at);
  for (const Edge& edge : work.gate.after) {
    platform::follow(edge.work->topic());
    work.time = std::max(work.time, edge.work->time);
    work.seen_at = std::max(work.seen_at, edge.work->seen_at);
    if (edge.kind == Edge::kTurn) continue;
    work.clock = {};  // So that the stream's clock is not shared, and need not be copied.
    stream.clock.join(edge.work->clock);
    stream.clock.join(edge.work->epoch);
  }
  work.gate.after.clear();
  work.clock = stream.clock;
  work.started_at = platform::now();
  const Origin& origin = work.task.origin;
  if (detailed()) platform::describe_step(origin, origin.kernel || origin.operation ? describe(origin) : "");
}

// How much longer than its nominal time a kernel takes in this schedule. The same work on the same GPU is always
// equally slow, since noise that an average removes would mislead no autotuner. None gets faster: it may have spun on
// its clock.
Nanos jitter(const Work& work, Nanos nominal) {
  constexpr uint32_t kPatterns = 32;
  constexpr uint64_t kLevels = 1000;
  constexpr Nanos kLaunchPath = 20 * trace::kMicrosecond;  // It varies too, which is most of a tiny kernel's noise.
  const world::Settings& settings = platform::settings();
  if (first_edition() || settings.kernel_jitter == 0) return 0;
  std::optional<uint32_t>& pattern = shared().jitter_pattern;
  if (!pattern.has_value()) pattern = platform::sample(kPatterns);
  if (pattern.value_or(0) == 0) return 0;
  if (detailed() && work.stream->context->is_timed) {
    platform::journal().remark(
        text("In this schedule, kernels took up to ", settings.kernel_jitter, "% longer (--kernel-jitter)."));
  }
  const uint64_t kernel = trace::hash_text(work.task.origin.kernel != nullptr ? work.task.origin.kernel : "");
  const uint64_t device = trace::mix(trace::mix(settings.seed, pattern.value_or(0)), work.stream->context->gpu);
  const auto level = static_cast<double>((trace::mix(trace::mix(device, kernel), nominal) >> 32) % (kLevels + 1));
  return static_cast<Nanos>(static_cast<double>(nominal + kLaunchPath) * level / kLevels * settings.kernel_jitter /
                            100);
}

void run(Work& work) {
  const Nanos began = work.time;
  work.task.run(work);
  if (work.collective != nullptr) return;  // Its time includes the wait for its peers.
  if (work.task.type == cudaGraphNodeTypeKernel) work.time += jitter(work, work.time - began);
  work.seen_at += work.time - began;
}

void finish(Work& work) {
  Stream& stream = *work.stream;
  if (platform::now() - work.started_at >= kShortestPause) work.time = std::max(work.time, platform::now());
  work.time += kShortestWork;
  stream.seen_at = work.seen_at += kShortestWork;
  while (work.time - platform::now() >= kLongestLead) {
    platform::block({work.task.origin, [] { return Blocked{.what = "its work to end"}; }, work.time});
  }
  stream.clock = work.clock;
  stream.time = work.time;
  work.done = true;
  work.task.run = nullptr;
  work.task.on_queue = nullptr;
  if (work.collective != nullptr) --process().pending_collectives;
  stream.queue.pop_front();
  if (!stream.queue.empty()) stream.queue.front()->previous = nullptr;
  platform::touch(work.topic(), Access::kWrite);
  platform::note_progress();
  for (Gate* gate : std::exchange(work.dependents, {})) {
    if (--gate->missing == 0 && gate->sleeper != kNone) platform::wake(gate->sleeper);
  }
}

void serve(Stream& stream) {
  stream.actor = platform::self();
  thread().serves_stream = true;
  while (const WorkPtr work = next_work(stream)) {
    work->gate.sleeper = kNone;
    start(*work);
    if (work->task.run) run(*work);
    finish(*work);
  }
}

// The legacy stream and the blocking streams of its context wait for each other.
void add_barrier(Stream& stream, std::vector<Edge>& edges) {
  const auto add = [&](const Stream* other) {
    if (other != nullptr && other != &stream && other->blocking && other->tail != nullptr) {
      edges.push_back({other->tail, Edge::kImplicit});
    }
  };
  const WorkPtr& barrier = stream.context->barrier;
  if (barrier != nullptr && !process().clock.covers(barrier->epoch)) edges.push_back({barrier, Edge::kImplicit});
  if (stream.is_legacy()) {
    for (const Stream* other : stream.context->streams) add(other);
  } else if (stream.blocking) {
    add(stream.context->legacy);
  }
}

// What synchronising or querying the stream is about.
cudaError_t look_at(Stream& stream, std::vector<Edge>& edges) {
  host_step(stream.topic, Access::kRead);
  platform::touch(stream.context->topic, stream.is_legacy() ? Access::kWrite : Access::kRead);
  RANKLE_TRY(check_not_captured(stream));
  if (strict()) RANKLE_TRY(check_unsafe_call());
  if (stream.is_legacy()) add_barrier(stream, edges);
  if (stream.tail != nullptr) edges.push_back({stream.tail});
  return cudaSuccess;
}

}  // namespace

void Gate::add(const Edge& edge) {
  after.push_back(edge);
  if (edge.work->done) return;
  edge.work->dependents.push_back(this);
  ++missing;
}

Topic Work::topic() const {
  return subtopic(stream->topic, "work", platform::searches_exhaustively() ? epoch.sequence : 0);
}

Stream& create_stream(Context& context, bool blocking, int priority, std::string_view name) {
  auto& streams = process().streams;
  Stream& stream = *streams.emplace_back(std::make_shared<Stream>());
  stream.context = &context;
  stream.name = name.empty() ? text("stream ", ++context.streams_made) : std::string(name);
  stream.name += text(" on GPU ", context.gpu);
  stream.id = streams.size();
  stream.blocking = blocking;
  stream.priority = priority;
  stream.topic = subtopic(context.topic, stream.name);
  return stream;
}

cudaError_t destroy_stream(Stream& stream) {
  host_step(stream.topic, Access::kWrite);
  if (stream.destroyed) return cudaErrorInvalidResourceHandle;
  if (stream.capture != nullptr) abandon_capture(stream);
  stream.destroyed = true;
  return cudaSuccess;
}

Stream& legacy_stream(Context& context) {
  if (context.legacy == nullptr) context.legacy = &create_stream(context, true, 0, "the legacy stream");
  return *context.legacy;
}

Stream& per_thread_stream(Context& context) {
  auto& streams = thread().default_streams;
  for (Stream* stream : streams) {
    if (stream->context == &context) return *stream;
  }
  return *streams.emplace_back(&create_stream(context, true, 0, text("per-thread stream ", ++context.streams_made)));
}

cudaError_t approach(Stream& stream, bool asynchronous) {
  if (asynchronous) platform::end_startup();
  host_step(stream.topic, Access::kWrite);
  await_loading(*stream.context);
  while (stream.queue.size() >= kQueueDepth && stream.capture == nullptr) await_room(stream.queue.front());
  if (stream.destroyed) return cudaErrorInvalidResourceHandle;
  shared().gpu_users[stream.context->gpu] = platform::self();
  return check_capture_allows_work(stream);
}

std::vector<Edge> frontier(Stream& stream) {
  std::vector<Edge> edges;
  add_barrier(stream, edges);
  if (stream.tail != nullptr) edges.push_back({stream.tail});
  return edges;
}

WorkPtr enqueue(Stream& stream, Task task, std::span<const Edge> after) {
  // This comes first because, under a sanitizer, others run while a thread is being made.
  if (!std::exchange(stream.has_actor, true)) stream.actor = platform::spawn(stream.name, [&stream] { serve(stream); });
  platform::touch(stream.topic, Access::kWrite);
  platform::touch(stream.context->topic, stream.is_legacy() ? Access::kWrite : Access::kRead);
  if (!stream.has_slot) give_slot(stream);
  auto work = std::make_shared<Work>();
  work->task = std::move(task);
  work->stream = &stream;
  exchange_clocks(Access::kRead);
  work->clock = process().clock;
  const Nanos now = platform::now();
  const bool paused = now - std::exchange(stream.last_queued_at, now) >= kShortestPause;
  work->time = std::max(thread().device_time, paused ? now : 0);
  work->seen_at = now;

  std::vector<Edge> edges(after.begin(), after.end());
  add_barrier(stream, edges);
  for (const Edge& edge : edges) work->gate.add(edge);
  if (work->task.on_queue) work->task.on_queue(*work);
  if (work->collective != nullptr) ++process().pending_collectives;
  guard_for_queued(work);

  ++stream.last.sequence;
  work->epoch = stream.last;
  if (!stream.queue.empty()) work->previous = stream.queue.back().get();
  stream.queue.push_back(stream.tail = work);
  platform::enable(subtopic(work->topic(), "queued"));
  platform::note_progress();
  if (stream.idle && stream.queue.size() == 1) {
    work->gate.sleeper = stream.actor;
    if (work->gate.open()) platform::wake(stream.actor);
  }
  return work;
}

void place(Stream& stream, Task task) {
  if (stream.capture != nullptr) return record_task(stream, std::move(task));
  enqueue(stream, std::move(task));
}

cudaError_t submit(Stream& stream, Task task) {
  RANKLE_TRY(approach(stream));
  place(stream, std::move(task));
  return cudaSuccess;
}

cudaError_t synchronize(Stream& stream) {
  std::vector<Edge> edges;
  RANKLE_TRY(look_at(stream, edges));
  wait_for(std::move(edges));
  return process().sticky_error;
}

cudaError_t query(Stream& stream) {
  std::vector<Edge> edges;
  RANKLE_TRY(look_at(stream, edges));
  return poll(edges);
}

void take_turn(Work& work, WorkPtr& holder) {
  const Topic topic = subtopic(work.stream->context->topic, work.collective != nullptr ? "launch" : "host function");
  for (platform::touch(topic, Access::kWrite); holder != nullptr && !holder->done;) {
    work.gate.after.clear();
    work.gate.add({holder, Edge::kTurn});
    while (!work.gate.open()) sleep_at_gate(work, work.gate);
    platform::follow(work.gate.after.back().work->topic());
    platform::touch(topic, Access::kWrite);
  }
  work.gate.after.clear();
  holder = work.shared_from_this();
}

cudaError_t launch_host_function(Stream& stream, std::function<void()> function) {
  RANKLE_TRY(approach(stream));
  if (strict() && !first_edition() && stream.capture == nullptr) {
    platform::touch(subtopic(stream.context->topic, "host function"), Access::kRead);
    const WorkPtr running = stream.context->host_function;
    if (running != nullptr) platform::touch(running->topic(), Access::kRead);
    if (running != nullptr && !running->done) wait_without_order({{running}});
  }
  place(stream, host_function_task(std::move(function)));
  return cudaSuccess;
}

Task host_function_task(std::function<void()> function) {
  return {here(), cudaGraphNodeTypeHost, [function = std::move(function)](Work& work) {
            take_turn(work, work.stream->context->host_function);
            enter_host_function(work);
            platform::call_program(function);
            leave_host_function(work);
          }};
}

}  // namespace rankle::gpu
