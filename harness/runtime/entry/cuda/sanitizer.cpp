// ThreadSanitizer sees this library through the libc calls that it intercepts, but not how its actors take turns.
#include "runtime/entry/cuda/entry.h"

extern "C" {
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);  // Reads too.
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}

namespace rankle {
namespace {

// A host function is ordered after the calls that have been made, and later calls after it. That is more than CUDA
// promises, but a schedule that runs the function at another moment has other orders.
char calls_made;
char host_functions_run;

bool has_thread_sanitizer() { return __tsan_acquire != nullptr && AnnotateIgnoreWritesBegin != nullptr; }

}  // namespace

void cuda::enter_library() {
  if (!has_thread_sanitizer()) return;
  __tsan_release(&calls_made);
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

void cuda::leave_library() {
  if (!has_thread_sanitizer()) return;
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  __tsan_acquire(&host_functions_run);
}

cuda::Unsanitized::Unsanitized() {
  if (has_thread_sanitizer()) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

cuda::Unsanitized::~Unsanitized() {
  if (has_thread_sanitizer()) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

void gpu::platform::call_program(const std::function<void()>& function) {
  if (!has_thread_sanitizer()) return function();
  __tsan_acquire(&calls_made);
  cuda::leave_library();
  function();
  __tsan_release(&host_functions_run);
  cuda::enter_library();
}

}  // namespace rankle
