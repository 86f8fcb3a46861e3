// One call of the program into CUDA or NCCL. An entry point says what the call means, with the methods here.
#pragma once

#include "watch/recorder/modules.h"
#include "watch/recorder/order.h"
#include "watch/recorder/stack_cache.h"

namespace rankle::watch {

struct ThreadState {
  ThreadRecord* record;
  ThreadRecord spare;  // Stands in when the ring has no record left.
  bool in_call;
  int32_t device;
  uint32_t group_depth;
  uint64_t groups;                       // How many outermost groups have started.
  uint64_t group_of[kMaxCommunicators];  // The last one that used each communicator.
  Stream default_streams[kMaxDevices];
  StackCache stacks;
};

class Call {
 public:
  // With `per_thread`, the null stream is the thread's own and not the legacy one.
  Call(Ring* ring, CallId id, Caller caller, bool per_thread);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // False if nothing is recorded, or if one library calls another. No other method may then be used.
  bool recorded() const { return thread_ != nullptr; }

  // Before the real call. A drain is a wait for the whole device. A call that only may wait proves nothing by
  // returning.
  void queues(const void* stream);
  void launches(const void* kernel, const void* stream);
  void copies(const void* stream, bool waits);
  void waits_for_stream(const void* stream);
  void waits_for_event(const void* event);
  void queries_stream(const void* stream);
  void queries_event(const void* event);
  void drains(bool certainly);

  void enter();
  void leave(bool succeeded, bool not_ready);

  // After a real call that succeeded.
  void set_device(int device);
  void retained_context(const void* context, int device);
  void set_context(const void* context);
  void created_stream(const void* stream, bool blocking);
  void destroyed_stream(const void* stream);
  void recorded_event(const void* event, const void* stream);
  void stream_waits(const void* stream, const void* event);
  void destroyed_event(const void* event);

  // For communicators.cpp.
  Ring& ring() const { return *ring_; }
  ThreadState& thread() const { return *thread_; }
  Caller caller() const { return caller_; }
  void take_stack();
  OperationRecord start_operation();
  // Puts an operation on its stream, before it has a ticket, and then gives the stream that ticket.
  Stream& order_operation(OperationRecord& operation, const void* stream);
  void queued_operation(Stream& stream, uint32_t communicator, Ticket ticket);
  void comes_after(uint32_t communicator, Ticket named, Ticket any);
  void may_drain(int device);

 private:
  enum class Proof : uint8_t { kNothing, kNamed, kAll };

  uint32_t communicators() const { return load(ring_->header.communicators); }
  Stream& stream_of(const void* handle);
  Stream& queue_on(const void* handle);
  void comes_after(Clock& clock);
  void remember(uint32_t stream, const void* event);

  Ring* ring_;
  ThreadState* thread_ = nullptr;
  Caller caller_;
  bool per_thread_;
  bool query_ = false;
  Proof proof_ = Proof::kNothing;
  WaitRecord wait_;
};

// Null if there is no memory for it.
ThreadState* this_thread(Ring& ring);

}  // namespace rankle::watch

// Defines the entry point `symbol`. `before` and `after` are statements about `call`; `after` runs on success only.
// The file that uses this defines Status, kMissing, kNotReady and succeeded(Status).
#define RANKLE_WATCH_AS(symbol, name, per_thread, parameters, arguments, before, after)                    \
  extern "C" [[gnu::visibility("default")]] Status symbol parameters {                                     \
    using namespace rankle::watch;                                                                         \
    static RealFunction function;                                                                          \
    const Caller caller{reinterpret_cast<uint64_t>(__builtin_return_address(0)),                           \
                        reinterpret_cast<uint64_t>(__builtin_frame_address(0))};                           \
    Ring* const ring = the_ring();                                                                         \
    const auto real = reinterpret_cast<decltype(&(symbol))>(function.find(#symbol, ring, caller.address)); \
    if (!real) return kMissing;                                                                            \
    Call call(ring, call_id(name), caller, per_thread);                                                    \
    if (!call.recorded()) return real arguments;                                                           \
    before;                                                                                                \
    call.enter();                                                                                          \
    const Status status = real arguments;                                                                  \
    call.leave(succeeded(status), status == kNotReady);                                                    \
    if (succeeded(status)) {                                                                               \
      after;                                                                                               \
    }                                                                                                      \
    return status;                                                                                         \
  }

#define RANKLE_WATCH(symbol, ...) RANKLE_WATCH_AS(symbol, #symbol, false, __VA_ARGS__)

// Also the variant that code built with per-thread default streams calls, whose name ends in `suffix`.
#define RANKLE_WATCH_STREAM(symbol, suffix, ...)       \
  RANKLE_WATCH_AS(symbol, #symbol, false, __VA_ARGS__) \
  RANKLE_WATCH_AS(symbol##suffix, #symbol, true, __VA_ARGS__)
