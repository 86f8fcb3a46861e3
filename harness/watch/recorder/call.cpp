#include "watch/recorder/call.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "watch/recorder/python_stacks.h"

namespace rankle::watch {
namespace {

constexpr Time kShortWait = 1'000'000;
constexpr Time kLongestPollingGap = 2'000'000'000;

struct Device {
  Stream legacy;
  Clock blocking;  // Of all its blocking streams together.
};

Device devices[kMaxDevices];
HandleTable<Stream, 2048> streams;
HandleTable<Clock, 4096> events;
HandleTable<int, 256> context_devices;
HandleTable<uint64_t, 16384> kernel_devices;  // A bit for each device that has loaded the kernel.
uint32_t streams_created = 0;

void start_stream(Stream& stream, int device, bool blocking, uint32_t communicators) {
  stream.number = kFirstStream + std::atomic_ref(streams_created).fetch_add(1);
  stream.device = device;
  stream.blocking = blocking;
  stream.clock.clear(communicators);
}

}  // namespace

Call::Call(Ring* ring, CallId id, Caller caller, bool per_thread)
    : ring_(ring), caller_(caller), per_thread_(per_thread) {
  ThreadState* thread = ring ? this_thread(*ring) : nullptr;
  if (!thread || thread->in_call) return;
  thread_ = thread;
  thread->in_call = true;
  wait_.since = wait_.until = now();
  wait_.place = {caller.address, 0};
  wait_.thread = thread->record->id;
  wait_.call = id;
  wait_.polling = 0;
  wait_.behind_count = 0;
}

// The runtime's and the driver's names for the two default streams have the values 1 and 2.
Stream& Call::stream_of(const void* handle) {
  const auto special = reinterpret_cast<uint64_t>(handle);
  if (special > kPerThreadStream) {
    if (Stream* known = streams.find(handle)) return *known;
    // Taking an unseen stream for non-blocking can miss a needless wait, but never invents one.
    Stream& unseen = streams.find_or_add(handle);
    start_stream(unseen, thread_->device, false, communicators());
    return unseen;
  }
  const bool own = special == kPerThreadStream || (special == 0 && per_thread_);
  Stream& stream = own ? thread_->default_streams[thread_->device] : devices[thread_->device].legacy;
  if (stream.number == 0) {
    stream.device = thread_->device;
    stream.blocking = own;
    stream.number = own ? kPerThreadStream : kLegacyStream;
  }
  return stream;
}

Stream& Call::queue_on(const void* handle) {
  Stream& stream = stream_of(handle);
  Device& device = devices[stream.device];
  if (&stream == &device.legacy) stream.clock.follow(device.blocking, false, communicators());
  if (stream.blocking) stream.clock.follow(device.legacy.clock, false, communicators());
  return stream;
}

void Call::comes_after(uint32_t communicator, Ticket named, Ticket any) {
  const Ticket done = load(ring_->communicators[communicator].done);
  if (any <= done) return;
  Behind* const end = wait_.behind + wait_.behind_count;
  Behind* entry = std::find_if(wait_.behind, end, [&](Behind& other) { return other.communicator == communicator; });
  if (entry != end) {
    *entry = {communicator, done, std::max(entry->named, named), std::max(entry->any, any)};
  } else if (wait_.behind_count < kMaxBehind) {
    wait_.behind[wait_.behind_count++] = {communicator, done, named, any};
  } else {
    entry = std::min_element(wait_.behind, end, [](Behind& a, Behind& b) { return a.any < b.any; });
    if (entry->any < any) *entry = {communicator, done, named, any};
  }
}

void Call::comes_after(Clock& clock) {
  for (uint32_t i = 0, count = communicators(); i < count; ++i) {
    comes_after(i, load(clock.entries[i].named), load(clock.entries[i].any));
  }
}

void Call::may_drain(int device) {
  take_stack();
  for (uint32_t i = 0, count = communicators(); i < count; ++i) {
    CommunicatorRecord& communicator = ring_->communicators[i];
    const Ticket last = load(communicator.last);
    if (communicator.device == device && last != communicator.first) comes_after(i, 0, last);
  }
}

void Call::take_stack() {
  if (wait_.place.stack == 0) wait_.place.stack = thread_->stacks.take(*ring_, caller_);
}

void Call::remember(uint32_t stream, const void* event) {
  ring_->calls.append({wait_.since, wait_.place, reinterpret_cast<uint64_t>(event), stream, wait_.thread, wait_.call});
}

void Call::queues(const void* stream) { comes_after(queue_on(stream).clock); }

// A kernel loads at its first launch on a device, and that may drain the device.
void Call::launches(const void* kernel, const void* stream) {
  Stream& target = queue_on(stream);
  comes_after(target.clock);
  const uint64_t device = uint64_t{1} << target.device;
  uint64_t* loaded = kernel_devices.find(kernel);
  if (loaded && (load(*loaded) & device)) return;
  store(kernel_devices.find_or_add(kernel), (loaded ? load(*loaded) : 0) | device);
  may_drain(target.device);
}

void Call::copies(const void* stream, bool waits) {
  take_stack();
  Stream& target = queue_on(stream);
  comes_after(target.clock);
  if (waits) proof_ = Proof::kAll;
  remember(target.number, nullptr);
}

void Call::waits_for_stream(const void* stream) {
  take_stack();
  Stream& target = stream_of(stream);
  // Whether a wait for the idle legacy stream takes part in its barrier is not documented: suspect it, prove nothing.
  const bool legacy = target.number == kLegacyStream;
  comes_after((legacy ? queue_on(stream) : target).clock);
  proof_ = legacy ? Proof::kNamed : Proof::kAll;
  remember(target.number, nullptr);
}

void Call::waits_for_event(const void* event) {
  take_stack();
  if (Clock* clock = events.find(event)) comes_after(*clock);
  proof_ = Proof::kAll;
  remember(0, event);
}

void Call::queries_stream(const void* stream) {
  comes_after(stream_of(stream).clock);
  proof_ = Proof::kNamed;
  query_ = true;
}

void Call::queries_event(const void* event) {
  if (Clock* clock = events.find(event)) comes_after(*clock);
  proof_ = Proof::kAll;
  query_ = true;
}

void Call::drains(bool certainly) {
  may_drain(thread_->device);
  if (certainly) proof_ = Proof::kAll;
  remember(0, nullptr);
}

// A loop of queries is one wait. Calls that come after nothing, such as cudaSetDevice, do not interrupt it.
void Call::enter() {
  ThreadRecord& record = *thread_->record;
  if (&record != &thread_->spare) note_python_thread(&record - ring_->threads);
  const auto unfinished = [&](const Behind& one) {
    return one.any > load(ring_->communicators[one.communicator].done);
  };
  // Another thread may have seen the operations finish, as when a watchdog polls beside the main thread.
  const bool looping = record.wait.polling && wait_.since - record.wait.until < kLongestPollingGap &&
                       std::any_of(record.wait.behind, record.wait.behind + record.wait.behind_count, unfinished);
  if (looping && wait_.place.stack == 0 && wait_.behind_count == 0) return;
  if (query_ && looping) {
    record.wait.until = wait_.since;
    return;
  }
  store(record.calls, record.calls + 1);
  record.last = {wait_.since, wait_.place, 0, 0, wait_.thread, wait_.call};
  std::memcpy(&record.wait, &wait_, offsetof(WaitRecord, behind) + wait_.behind_count * sizeof(Behind));
}

void Call::leave(bool succeeded, bool not_ready) {
  thread_->in_call = false;
  bool needless = false;
  for (const Behind* behind = wait_.behind; behind < wait_.behind + wait_.behind_count; ++behind) {
    needless |= behind->any > behind->named;
    if (!succeeded || proof_ == Proof::kNothing) continue;
    raise_to(ring_->communicators[behind->communicator].done, proof_ == Proof::kAll ? behind->any : behind->named);
  }
  WaitRecord& shown = thread_->record->wait;
  if (query_ && not_ready && wait_.behind_count > 0) {
    if (!shown.polling) shown.place.stack = thread_->stacks.take(*ring_, caller_);
    shown.polling = 1;
    return;
  }
  if (shown.polling && wait_.behind_count == 0) return;
  shown.polling = 0;
  store(shown.call, 0);
  if (!needless || (wait_.until = now()) - wait_.since < kShortWait) return;
  take_stack();
  ring_->needless_waits.append(wait_);
}

void Call::set_device(int device) { thread_->device = std::clamp(device, 0, kMaxDevices - 1); }

void Call::retained_context(const void* context, int device) { context_devices.find_or_add(context) = device; }

void Call::set_context(const void* context) {
  if (const int* device = context_devices.find(context)) set_device(*device);
}

void Call::created_stream(const void* stream, bool blocking) {
  start_stream(streams.find_or_add(stream), thread_->device, blocking, communicators());
}

void Call::destroyed_stream(const void* stream) { streams.erase(stream); }

void Call::recorded_event(const void* event, const void* stream) {
  Stream& source = queue_on(stream);
  Clock& clock = events.find_or_add(event);
  clock.clear(communicators());
  clock.follow(source.clock, true, communicators());
  remember(source.number, event);
}

void Call::stream_waits(const void* stream, const void* event) {
  Stream& target = queue_on(stream);
  if (Clock* clock = events.find(event)) target.clock.follow(*clock, true, communicators());
  if (target.blocking) devices[target.device].blocking.follow(target.clock, false, communicators());
  remember(target.number, event);
}

void Call::destroyed_event(const void* event) { events.erase(event); }

OperationRecord Call::start_operation() {
  take_stack();
  OperationRecord operation{wait_.since, wait_.place};
  operation.thread = wait_.thread;
  operation.call = wait_.call;
  operation.peer = -1;
  operation.reduction = kNoReduction;
  return operation;
}

Stream& Call::order_operation(OperationRecord& operation, const void* stream) {
  Stream& target = queue_on(stream);
  operation.stream = target.number;
  for (uint32_t i = 0, count = communicators(); i < count; ++i) {
    const Ticket before = load(target.clock.entries[i].any);
    if (i == operation.communicator || before <= load(ring_->communicators[i].done)) continue;
    operation.after = std::max(operation.after, before);
  }
  return target;
}

void Call::queued_operation(Stream& stream, uint32_t communicator, Ticket ticket) {
  stream.clock.entries[communicator] = {ticket, ticket};
  if (stream.blocking) devices[stream.device].blocking.follow(stream.clock, false, communicators());
  comes_after(communicator, ticket, ticket);
}

}  // namespace rankle::watch
