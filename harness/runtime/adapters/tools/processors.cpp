#include "runtime/adapters/tools/processors.h"

#include <sys/ptrace.h>

#include <algorithm>
#include <iterator>

#include "runtime/base/syscall.h"

namespace rankle::runtime::tools {
namespace {

using Processors = uint64_t[16];

// More than a program makes before it counts the processors.
constexpr uint32_t kManyStops = 1000;

}  // namespace

void allow_all_processors(long thread) {
  Processors all;
  std::fill(std::begin(all), std::end(all), ~uint64_t{0});
  sys(SYS_sched_setaffinity, thread, sizeof all, all);
}

void Companion::on_stop(long thread, int event) {
  if (event == PTRACE_EVENT_EXIT && thread == last_) stops_ = 0;  // Its id may go to another program's process.
  const bool has_joined = stops_ >= kManyStops;
  const bool spawns = event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE;
  if (long child = 0; has_joined && spawns && sys(SYS_ptrace, PTRACE_GETEVENTMSG, thread, nullptr, &child) == 0)
    allow_all_processors(child);
  if (thread != last_ || spawns || event == PTRACE_EVENT_EXEC) {
    if (has_joined) allow_all_processors(last_);
    last_ = thread;
    stops_ = 0;
  } else if (Processors own{}; !has_joined && ++stops_ == kManyStops) {
    sys(SYS_sched_getaffinity, 0, sizeof own, own);
    sys(SYS_sched_setaffinity, thread, sizeof own, own);
  }
}

}  // namespace rankle::runtime::tools
