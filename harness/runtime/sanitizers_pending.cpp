#include "runtime/hooks.h"

namespace rankle::runtime {
[[gnu::weak]] void sanitizers::attach() {}
[[gnu::weak]] bool sanitizers::is_background_thread(void* (*)(void*)) { return false; }
[[gnu::weak]] bool sanitizers::present() { return false; }
[[gnu::weak]] bool spin::on_signal(int, siginfo_t*, ucontext_t*) { return false; }
[[gnu::weak]] bool spin::repeats_itself() { return false; }
}  // namespace rankle::runtime
