// Where the core of the runtime calls its optional parts.
#pragma once

#include <signal.h>
#include <ucontext.h>

#include "runtime/api.h"

namespace rankle::runtime {

// A native frame while the stack is being captured.
struct NativeFrame {
  uintptr_t address;   // Within the call instruction.
  uintptr_t function;  // Where the function starts.
  uintptr_t stack;     // Its canonical frame address.
};
using Frames = trace::FixedVector<world::RawFrame, 192>;
world::RawFrame to_raw_frame(uintptr_t address);

namespace python {
// Just before the program's main(), when all libraries are initialised. The process may not be Python.
void attach();
// At the entry of the mutex and condition calls. An answer is returned to the caller in place of the usual work.
enum class SyncCall : uint8_t { kLock, kUnlock, kWait, kSignal };
extern bool (*on_sync_call)(SyncCall call, void* object, void* mutex, int& answer);
// Before each step, with its operation; false takes no step. Before each wait and each end of start-up, with null.
extern bool (*before_step)(const Op* op);
// Fills `frames`, innermost first, from the native ones and the interpreter's. False if this is not Python.
bool merge_frames(std::span<const NativeFrame> native, Frames& frames);
}  // namespace python

namespace tools {
// In execve(). Whether this program is a build tool, which runs uncontrolled.
bool is_build_tool(const char* path, char* const* argv);
// Takes the place of the execve(): close-on-exec descriptors are closed, and the parent has been released. `envp` has
// no trace of rankle. Returns the tool's wait status.
int run_build_tool(const char* path, char* const* argv, char* const* envp);
}  // namespace tools

namespace sanitizers {
// When the process has come under control, before any sanitizer starts.
void attach();
// Whether a thread that starts in `routine` is a sanitizer's own. It only frees memory, and is never started.
bool is_background_thread(void* (*routine)(void*));
bool present();
}  // namespace sanitizers

namespace spin {
// The explorer sends this to the running process whenever it has taken no step for a few milliseconds.
constexpr int kNudgeSignal = SIGURG;  // Not queued, and debuggers pass it on silently.
// The nudge, and SIGTRAP. Returns whether the signal was ours.
bool on_signal(int signal, siginfo_t* info, ucontext_t* context);
}  // namespace spin

}  // namespace rankle::runtime
