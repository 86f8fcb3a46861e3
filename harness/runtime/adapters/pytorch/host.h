// What the virtual GPUs and the PyTorch adapter say to each other. The adapter is compiled on the user's machine,
// against the installed PyTorch, so this header stands alone. runtime/entry/cuda/operators.cpp defines the functions.
#pragma once

#include <cstdint>

namespace rankle::pytorch {

enum class Touch : uint8_t { kRead, kWrite, kAtomic };

// A job's turn on its stream.
struct Turn;

// An operator's work, as an operation on a stream. A graph that captures it runs it at each launch.
class Job {
 public:
  virtual void run(Turn* turn) noexcept = 0;
  // It can run no more.
  virtual void release() noexcept = 0;

 protected:
  ~Job() = default;
};

// An operator whose CUDA implementation is running on the calling thread.
struct Call {
  enum class Mode : uint8_t {
    kNamed,      // Its CUDA calls do what they always do, under the operator's name.
    kReplaced,   // The same, but `job` is queued in place of its kernel.
    kRehearsed,  // Its kernels are loaded but not run, and its copies and memsets are dropped.
  };
  // Why a rehearsal cannot go on.
  enum class Need : uint8_t {
    kNothing,
    kValues,   // It waits for its stream, or reads the device's memory.
    kLibrary,  // It calls one of NVIDIA's libraries that has no stand-in.
  };

  const char* name;  // It lasts as long as the process.
  Mode mode = Mode::kNamed;
  bool quiet = false;           // The thread is not preempted.
  Job* job = nullptr;           // Null once it is queued.
  void (*abandon)() = nullptr;  // Throws, to leave a rehearsal.
  Need need = Need::kNothing;
  bool gave_work = false;  // The rehearsal would have put something on a stream.
  Call* outer = nullptr;
};

}  // namespace rankle::pytorch

extern "C" {

// The innermost call, or null.
rankle::pytorch::Call* rankleCurrentOperator();
void rankleEnterOperator(rankle::pytorch::Call* call);
void rankleLeaveOperator();

// These two return null, or the text of a CUDA error.
const char* rankleQueueJob(const char* name, void* stream, rankle::pytorch::Job* job);
const char* rankleAwaitStream(void* stream);

// Between these, the thread's calls are no steps of the schedule, unless they have to wait. How many locks a CPU
// kernel takes depends on the processor, and a schedule must replay on another.
void rankleBeginComputing();
void rankleEndComputing();

// For Job::run. A touch ends the schedule if it races, or if the bytes are not there.
void rankleTouch(rankle::pytorch::Turn* turn, uint64_t begin, uint64_t end, rankle::pytorch::Touch how);
void rankleFailAssertion(rankle::pytorch::Turn* turn, const char* message);
void rankleCannotRun(rankle::pytorch::Turn* turn, const char* why);

// The adapter's one export. It takes over the CUDA kernels of the dispatcher.
void rankleAdaptPyTorch();
}
