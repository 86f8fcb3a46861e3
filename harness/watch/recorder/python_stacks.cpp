// Frames can be freed while they are read. So a child process does the reading: it shares the job's memory, which
// makes it cheap, but a fault ends only the child. It writes to nothing but its own stack and the text below.
#include "watch/recorder/python_stacks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "runtime/base/python_layouts.h"
#include "watch/recorder/recorder.h"

namespace rankle::watch {
namespace {

using namespace runtime::python;

constexpr uint32_t kCompactAscii = 0x18;  // Counted from the bits of the kind.
constexpr int kDeepest = 100;

void* (*this_thread_state)() = nullptr;
void (*dump_traceback)(int, void*) = nullptr;
int (*line_of)(void*) = nullptr;
const void* code_type = nullptr;
const Layout* layout = nullptr;
void* thread_states[kMaxThreads];
char text[sizeof(ThreadRecord::python)];

char* pointer_at(void* object, size_t offset) { return *reinterpret_cast<char**>(static_cast<char*>(object) + offset); }

// Other strings are stored after a longer header, in Latin-1 or wider.
const char* string_at(void* object, size_t offset) {
  const char* string = pointer_at(object, offset);
  const uint32_t state = *reinterpret_cast<const uint32_t*>(string + layout->text_state()) >> layout->text_kind_bit;
  return (state & kCompactAscii) == kCompactAscii ? string + layout->ascii_text : "?";
}

void walk_frames(void* state) {
  size_t used = 0;
  char* frame = pointer_at(state, layout->thread_frame);
  for (int depth = 0; frame && depth < kDeepest && used < sizeof text; ++depth) {
    // Where C calls Python there is a frame without code. From 3.14 the reference has tags in its low bits.
    char* code = pointer_at(frame, layout->frame_code);
    code -= reinterpret_cast<uintptr_t>(code) % sizeof(void*);
    if (pointer_at(code, layout->object_type()) == code_type) {
      used += std::snprintf(text + used, sizeof text - used, "  File \"%.500s\", line %d in %.200s\n",
                            string_at(code, layout->code_file), line_of(frame), string_at(code, layout->code_file + 8));
    }
    frame = pointer_at(frame, layout->frame_previous);
  }
}

int read_stack(void* state) {
  sigset_t faults;
  sigemptyset(&faults);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGALRM}) {
    signal(fault, _exit);  // NOLINT(bugprone-signal-handler): _exit is safe in a handler.
    sigaddset(&faults, fault);
  }
  sigprocmask(SIG_UNBLOCK, &faults, nullptr);
  alarm(1);
  if (!dump_traceback) {
    walk_frames(state);
    return 0;
  }
  int ends[2];
  if (pipe2(ends, O_NONBLOCK) != 0) return 1;
  dump_traceback(ends[1], state);
  return read(ends[0], text, sizeof text - 1) > 0 ? 0 : 1;
}

template <class Pointer>
Pointer find(const char* name) {
  return reinterpret_cast<Pointer>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace

void find_python() {
  if (const auto version = find<const char* (*)()>("Py_GetVersion")) {
    dump_traceback = find<decltype(dump_traceback)>("_Py_DumpTraceback");
    code_type = find<const void*>("PyCode_Type");
    // Some versions do not export faulthandler's function.
    for (const Layout& known : kLayouts) {
      char prefix[16];
      const int size = std::snprintf(prefix, sizeof prefix, "3.%d.", known.minor);
      if (std::strncmp(version(), prefix, size) != 0 || known.thread_frame == 0) continue;
      if (known.is_free_threaded() != (std::strstr(version(), "free-threading") != nullptr)) continue;
      line_of =
          find<decltype(line_of)>(known.minor <= 10 ? "PyFrame_GetLineNumber" : "PyUnstable_InterpreterFrame_GetLine");
      layout = &known;
    }
    if (dump_traceback || line_of) store(this_thread_state, find<void* (*)()>("PyGILState_GetThisThreadState"));
  }
  dlerror();
}

void note_python_thread(uint32_t index) {
  if (const auto state = load(this_thread_state)) store(thread_states[index], state());
}

void record_python_stack(ThreadRecord& thread, uint32_t index) {
  void* state = load(thread_states[index]);
  if (!state) return;
  const uint64_t calls = load(thread.calls);
  alignas(16) static char child_stack[64 << 10];
  std::memset(text, 0, sizeof text);
  // With no signal in the flags, the job gets no SIGCHLD, and its own wait() does not see this child.
  const pid_t child = clone(read_stack, child_stack + sizeof child_stack, CLONE_VM | CLONE_VFORK, state);
  int status = -1;
  if (child < 0 || waitpid(child, &status, __WALL) != child || status != 0) return;
  std::memcpy(thread.python, text, sizeof text);
  store(thread.python_calls, calls);
}

}  // namespace rankle::watch
