#include "watch/finding_builder.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/words.h"
#include "trace/schedule.h"

namespace rankle::watch {
namespace {

constexpr size_t kMostBlockers = 8;
constexpr size_t kMostDetailedStalls = 32;
constexpr uint64_t kOperationsAround = 2;
constexpr size_t kProcessesWithSteps = 8;
constexpr size_t kStepsOfAKind = 32;

const Thread* find_thread(const Process& process, int32_t id) {
  const auto found =
      std::find_if(process.threads.begin(), process.threads.end(), [&](auto& one) { return one.id == id; });
  return found == process.threads.end() ? nullptr : &*found;
}

std::string stream_name(uint32_t stream) {
  if (stream < kFirstStream) return stream == kLegacyStream ? "the legacy stream" : "a thread's default stream";
  return fmt::format("stream {}", stream - kFirstStream + 1);
}

}  // namespace

std::string describe(Part part) {
  const Operation& operation = *part.operation;
  const std::string& communicator = part.peer->communicator->name;
  if (operation.role == Role::kInit)
    return fmt::format("the initialisation of {} ({})", communicator, operation.form->call);
  int sends = 0;
  int receives = 0;
  for (const Operation& other : part.peer->member->operations) {
    sends += other.number == operation.number && other.role == Role::kSend;
    receives += other.number == operation.number && other.role == Role::kReceive;
  }
  const bool collective = operation.role == Role::kCollective;
  std::string what = operation.form->text;
  if (!collective && sends > 0 && receives > 0 && operation.stream != 0) {
    what = std::min(sends, receives) >= part.peer->member->size - 1 ? "all-to-all" : "a group";
    what += " (ncclSend, ncclRecv)";
  }
  return fmt::format("{}, operation {} of {}", what, collective ? operation.sequence : operation.number, communicator);
}

trace::ActorId FindingBuilder::add_actor(const Process& process, int64_t key, trace::ActorInfo info) {
  const auto [actor, added] = actors_.try_emplace({&process, key}, finding_.actors.size());
  if (!added) return actor->second;
  info.process = std::find(processes_.begin(), processes_.end(), &process) - processes_.begin();
  if (info.process == processes_.size()) processes_.push_back(&process);
  finding_.actors.push_back(std::move(info));
  return actor->second;
}

trace::ActorId FindingBuilder::thread_actor(const Process& process, int32_t id, const Peer* peer) {
  for (size_t i = 0; !peer && i < process.members.size(); ++i) {
    if (process.members[i].thread == id || process.members.size() == 1) peer = matching_.peer(process, i);
  }
  const Thread* thread = find_thread(process, id);
  return add_actor(process, id,
                   {.name = thread ? thread->name : fmt::format("thread {}", id),
                    .rank = peer ? peer->rank : std::max(process.rank, 0),
                    .finished = process.exited || !thread || thread->ended});
}

trace::ActorId FindingBuilder::thread_of(const Delay& delay) {
  return thread_actor(*delay.process, delay.wait->thread, delay.behind.peer);
}

trace::ActorId FindingBuilder::stream_actor(Part part) {
  // A dump names no streams.
  if (part.operation->stream == 0) return thread_actor(*part.peer->process, part.operation->thread, part.peer);
  const int32_t device = part.peer->member->device;
  return add_actor(
      *part.peer->process, (int64_t{device & 0xffff} + 1) << 32 | part.operation->stream,
      {fmt::format("{} on GPU {}", stream_name(part.operation->stream), device), true, 0, part.peer->rank});
}

// Python's frames come first: they are the ones that a reader looks for.
trace::StackId FindingBuilder::add_stack(const Process& process, Place place, int32_t with_python_of) {
  const Thread* thread = find_thread(process, with_python_of);
  trace::Stack stack = thread ? thread->python : trace::Stack();
  const auto known = places_.find({&process, {place.address, place.stack}});
  if (stack.empty() && known != places_.end()) return known->second;
  const bool native_only = stack.empty();
  for (trace::Frame& frame : process.stack_at(place, resolve_)) stack.push_back(std::move(frame));
  uint64_t hash = 0;
  for (const trace::Frame& frame : stack) {
    hash = trace::mix(trace::mix(trace::mix(hash, trace::hash_text(frame.function)), trace::hash_text(frame.file)),
                      frame.line);
  }
  const auto [id, added] = stacks_.try_emplace(hash, finding_.stacks.size());
  if (added) finding_.stacks.push_back(std::move(stack));
  if (native_only) places_[{&process, {place.address, place.stack}}] = id->second;
  return id->second;
}

trace::AbsentRank FindingBuilder::absent_rank(const Peer& peer) {
  const Process& process = *peer.process;
  const int32_t id = peer.member->thread;
  trace::AbsentRank absent{peer.rank, thread_actor(process, id, &peer)};
  const Thread* thread = find_thread(process, id);
  const auto wait = std::find_if(process.waits.begin(), process.waits.end(),
                                 [&](const Wait& one) { return one.thread == id && !one.ended && !one.inferred; });
  if (wait != process.waits.end()) {
    absent.doing = fmt::format("in {} for {}", wait->call, trace::format_duration(wait->until - wait->since));
    absent.stack = add_stack(process, wait->place, id);
  } else if (thread && thread->last.call != 0) {
    const char* state = process.exited ? "has exited" : thread->ended ? "has ended" : "outside CUDA and NCCL";
    absent.doing = fmt::format("{}; its last call was {}", state, call_name(thread->last.call));
    absent.stack = thread->python.empty() ? add_stack(process, thread->last.place) : add_stack(process, {}, id);
  } else if (!peer.member->operations.empty()) {
    absent.doing = "its last was " + describe({&peer, &peer.member->operations.back()});
    absent.stack = stack_of({&peer, &peer.member->operations.back()});
  } else {
    absent.doing = "has issued nothing on " + peer.communicator->name;
  }
  if (!process.host.empty()) absent.doing += fmt::format(" (process {} on {})", process.pid, process.host);
  return absent;
}

void FindingBuilder::add_stall(const Delay& delay) {
  const Wait& wait = *delay.wait;
  trace::Stall stall{.actor = thread_of(delay),
                     .call = wait.call,
                     .stack = add_stack(*delay.process, wait.place, wait.ended ? -1 : wait.thread),
                     .waited = delay.lost,
                     .ended = wait.ended,
                     .collective = describe(delay.behind),
                     .collective_stack = stack_of(delay.behind),
                     .advice = std::string(advice_for(wait.call))};
  // A thousand ranks may wait behind one operation. The longest wait says who was absent.
  if (detailed_stalls_.size() < kMostDetailedStalls &&
      detailed_stalls_.emplace(wait.call, &matching_.node(delay.behind)).second) {
    for (const Peer* peer : matching_.absent(delay.behind)) stall.absent.push_back(absent_rank(*peer));
    for (const Part part : matching_.parts(delay.behind)) {
      if (!wait.ended || part.operation->time - wait.since < delay.lost / 2) continue;
      stall.absent.push_back(
          {part.peer->rank, thread_actor(*part.peer->process, part.operation->thread, part.peer),
           "issued it " + trace::format_duration(part.operation->time - wait.since) + " into the wait",
           stack_of(part)});
    }
  }
  finding_.stalls.push_back(std::move(stall));
}

void FindingBuilder::add_wait(const Delay& delay) {
  const Wait& wait = *delay.wait;
  trace::Wait shown{.actor = thread_of(delay), .call = wait.call, .since = wait.since, .polling = wait.polling};
  shown.stack = wait.inferred ? stack_of(delay.behind) : add_stack(*delay.process, wait.place, wait.thread);
  if (delay.behind) {
    shown.object = describe(delay.behind);
    const auto [blockers, added] = blockers_.try_emplace(&matching_.node(delay.behind));
    for (const Peer* peer : added ? matching_.absent(delay.behind) : std::vector<const Peer*>()) {
      if (blockers->second.size() == kMostBlockers) break;
      blockers->second.push_back(thread_actor(*peer->process, peer->member->thread, peer));
    }
    shown.blockers = blockers->second;
    if (shown.blockers.empty() && delay.behind.operation->stream != 0) {
      const trace::ActorId stream = stream_actor(delay.behind);
      const auto waits_too = [&](const trace::Wait& other) { return other.actor == stream; };
      if (std::any_of(finding_.waits.begin(), finding_.waits.end(), waits_too)) shown.blockers = {stream};
    }
  }
  finding_.waits.push_back(std::move(shown));
}

// Each edge is a stream that is held in its earlier operation, which needs the stream of the next edge.
void FindingBuilder::add_cycle(const std::vector<std::pair<Part, Part>>& cycle) {
  std::vector<Part> held;
  for (const auto& [later, earlier] : cycle) {
    if (later.peer->communicator != earlier.peer->communicator || earlier.operation->stream == 0)
      held.push_back(earlier);
  }
  for (size_t i = 0; i < held.size(); ++i) {
    finding_.waits.push_back({.actor = stream_actor(held[i]),
                              .call = held[i].operation->form->call,
                              .object = describe(held[i]),
                              .blockers = {stream_actor(held[(i + 1) % held.size()])},
                              .stack = stack_of(held[i]),
                              .in_cycle = true});
  }
}

void FindingBuilder::add_absent_ranks(Part part) {
  const std::vector<const Peer*> absent = matching_.absent(part);
  for (size_t i = 0; i < std::min(absent.size(), kMostBlockers); ++i) {
    const trace::AbsentRank rank = absent_rank(*absent[i]);
    finding_.evidence.push_back({"has not issued it: " + rank.doing, rank.actor, rank.stack});
  }
}

std::vector<int32_t> FindingBuilder::add_rank_table(Part part) {
  const std::vector<Part> parts = matching_.parts(part);
  std::map<uint64_t, size_t> votes;
  for (const Part one : parts) ++votes[one.operation->form->signature];
  const auto usual = std::max_element(parts.begin(), parts.end(), [&](Part a, Part b) {
    return votes[a.operation->form->signature] < votes[b.operation->form->signature];
  });
  const std::string& name = part.peer->communicator->name;
  const uint64_t sequence = part.operation->sequence;
  std::vector<int32_t> odd;
  for (const Part one : parts) {
    const bool differs = one.operation->form->signature != usual->operation->form->signature;
    if (differs) odd.push_back(one.peer->rank);
    finding_.rank_operations.push_back(
        {one.peer->rank, sequence, one.operation->form->text, stack_of(one), differs, name});
    if (differs) thread_actor(*one.peer->process, one.operation->thread, one.peer);
  }
  for (const Peer* peer : matching_.absent(part)) {
    odd.push_back(peer->rank);
    finding_.rank_operations.push_back({peer->rank, sequence, "not issued", trace::kNone, true, name});
  }
  if (part.operation->role != Role::kCollective) return odd;
  for (const Peer* peer : part.peer->communicator->peers) {
    for (const Operation& other : peer->member->operations) {
      const uint64_t distance = std::max(other.sequence, sequence) - std::min(other.sequence, sequence);
      if (other.role != Role::kCollective || distance == 0 || distance > kOperationsAround) continue;
      finding_.rank_operations.push_back({peer->rank, other.sequence, other.form->text, trace::kNone, false, name});
    }
  }
  return odd;
}

void FindingBuilder::add_steps() {
  std::vector<trace::Step>& steps = finding_.steps;
  const auto add = [&](const Process& process, int32_t thread, Time time, Place place, std::string call,
                       std::string object) {
    steps.push_back({0, thread_actor(process, thread), time, trace::OpKind::kGpuCall, std::move(call),
                     std::move(object), "", add_stack(process, place)});
  };
  for (size_t i = 0; i < std::min(processes_.size(), kProcessesWithSteps); ++i) {
    const Process& process = *processes_[i];
    for (size_t index = 0; index < process.members.size(); ++index) {
      const Peer* peer = matching_.peer(process, index);
      const std::vector<Operation>& operations = process.members[index].operations;
      for (size_t j = operations.size() - std::min(operations.size(), kStepsOfAKind); peer && j < operations.size();
           ++j) {
        const Operation& operation = operations[j];
        const std::string stream = operation.stream == 0 ? "" : ", " + stream_name(operation.stream);
        const std::string number = operation.number == 0 ? "" : fmt::format("operation {} of ", operation.number);
        add(process, operation.thread, operation.time, operation.place, operation.form->text,
            fmt::format("{}{}{}", number, peer->communicator->name, stream));
      }
    }
    for (size_t j = process.calls.size() - std::min(process.calls.size(), kStepsOfAKind); j < process.calls.size();
         ++j) {
      const CallRecord& call = process.calls[j];
      std::vector<std::string> objects;
      if (call.stream != 0) objects.push_back(stream_name(call.stream));
      if (call.event != 0) objects.push_back(fmt::format("event {:#x}", call.event));
      add(process, call.thread, call.time, call.place, std::string(call_name(call.call)), reports::join(objects, ", "));
    }
  }
  std::stable_sort(steps.begin(), steps.end(),
                   [](const trace::Step& a, const trace::Step& b) { return a.time < b.time; });
  for (size_t i = 0; i < steps.size(); ++i) steps[i].index = i;
}

}  // namespace rankle::watch
