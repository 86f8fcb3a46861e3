// What the core of the runtime needs from the layers above it, which define these.
#pragma once

#include <signal.h>
#include <ucontext.h>

#include "runtime/base/range.h"
#include "runtime/core/call.h"

namespace rankle::runtime {

// A native frame while the stack is being captured.
struct NativeFrame {
  uintptr_t address;   // Within the call instruction.
  uintptr_t function;  // Where the function starts.
  uintptr_t stack;     // Its canonical frame address.
};
using Frames = trace::FixedVector<world::RawFrame, 192>;
world::RawFrame to_raw_frame(uintptr_t address);

// Ends the caller's process with a wait status: a signal's number, or an exit status shifted by 8.
[[noreturn]] void exit_process(int wait_status);
// Ends any process of the program.
void kill_process(ProcessId process, int signal);
// Whether this fault was a read of the timestamp counter, which has then been done.
bool emulate_timestamp(const siginfo_t& info, ucontext_t& context);
// Whether the explorer puts this real path back between schedules.
bool is_put_back(std::string_view path);
// For a frozen process, which shares its open files and shared memory with its forks. False if not all can be saved.
bool save_kernel_state();
void restore_kernel_state();
void forget_kernel_state();

namespace python {
// Just before the program's main(), when all libraries are initialised. The process may not be Python.
void attach();
// At the entry of the mutex and condition calls. An answer is returned to the caller in place of the usual work.
enum class SyncCall : uint8_t { kLock, kUnlock, kWait, kSignal };
extern bool (*on_sync_call)(SyncCall call, void* object, void* mutex, int& answer);
// Before each step, with its operation; false takes no step. Before each wait and each end of start-up, with null.
extern bool (*before_step)(const Op* op);
// Whether a yield is only part of a lock's short spin before it sleeps, and is left out.
bool is_spinning_on_lock();
// For a thread that hangs: notes where the tasks of its event loop wait, if it runs one.
void describe_tasks();
// The bytecode that the current thread runs, or nothing. CPython keeps counters in it that say nothing of the program.
AddressRange running_bytecode();
// Fills `frames`, innermost first, from the native ones and the interpreter's. False if this is not Python.
bool merge_frames(std::span<const NativeFrame> native, Frames& frames);
}  // namespace python

namespace openmp {
// Before a thread is made for the library at this address, which may be an OpenMP runtime.
void note_thread(uintptr_t address);
}  // namespace openmp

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
bool has_thread_sanitizer();
// It is present, and this is no light run.
bool is_running();
// That of a private mapping in which ThreadSanitizer surely keeps none of its own state.
AddressRange programs_part(AddressRange mapping);

// Calls that a sanitizer makes for itself, and that would only clutter the trace.
Answer on_own_call(Syscall& call);

// If set, it is called when a thread goes on after a step or a wait.
extern void (*on_resume)();

// Leaves out those to the innermost frames of the writer's stack.
uint64_t instrumented_writes();

// Called when pthread_create has made a thread. True if the handshake follows, and takes the step for the spawn.
bool expect_handshake(bool visible, uint64_t site);
// Whether the current thread runs only to register itself.
bool in_handshake();
// For a private futex wait or wake. True if it belonged to the handshake, and is done.
bool shake_hands(bool waits);
}  // namespace sanitizers

}  // namespace rankle::runtime
