#include "runtime/entry/syscalls/clock.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

#include <cerrno>
#include <cstring>

#include "runtime/arch/context.h"
#include "runtime/arch/syscalls.h"
#include "runtime/base/elf.h"
#include "runtime/base/real.h"
#include "runtime/core/call.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/steps.h"

namespace rankle::runtime {
namespace {

using trace::kMicrosecond;
using trace::kSecond;

// Later than the real files that the program will meet: 2035-01-01.
constexpr Nanos kRealtimeAtStart = 2'051'222'400 * kSecond;
constexpr Nanos kUptimeAtStart = 1000 * kSecond;
constexpr Nanos kReadingTakes = 100;
constexpr Nanos kFarthest = kForever / 2;  // Programs write "no timeout" as a huge one.

Nanos origin_of(clockid_t clock) {
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI) return kRealtimeAtStart;
  const bool cpu_time = clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
  return cpu_time ? 0 : kUptimeAtStart;
}

Nanos read_clock(uint64_t site) {
  if (spin::is_suspected(spin::Lap::kClockRead, ++this_thread().clock_reads)) yield("clock_gettime", site);
  return the_world().spend(kReadingTakes);
}

long get_time(clockid_t clock, timespec* time, uint64_t site) {
  if (clock > CLOCK_TAI) return -EINVAL;
  *time = time_on(clock, read_clock(site));
  return 0;
}

long get_time_of_day(timeval* time, struct timezone* zone, uint64_t site) {
  if (time != nullptr) *time = to_timeval(kRealtimeAtStart + read_clock(site));
  if (zone != nullptr) *zone = {};
  return 0;
}

long get_seconds(time_t* seconds, uint64_t site) {
  const time_t now = time_on(CLOCK_REALTIME, read_clock(site)).tv_sec;
  if (seconds != nullptr) *seconds = now;
  return now;
}

long sleep_until(const Syscall& call, Nanos deadline, timespec* remaining) {
  auto& world = the_world();
  if (deadline <= world.now()) yield("sleep", call.site());
  while (deadline > world.now()) {
    const Wake wake = wait({.call = "sleep",
                            .deadline = deadline,
                            .timer = world::Timer::kSleep,
                            .interruptible = true,
                            .site = call.site()});
    if (wake != Wake::kInterrupted || !world.has_signal()) continue;
    if (remaining != nullptr) *remaining = to_timespec(deadline - world.now());
    return -EINTR;
  }
  return 0;
}

long sleep(const Syscall& call, clockid_t clock, bool absolute, const timespec* time, timespec* remaining) {
  if (time == nullptr) return -EFAULT;
  if (!is_valid(time) || time->tv_sec < 0) return -EINVAL;
  return sleep_until(call, absolute ? deadline_at(clock, time) : deadline_after(time), absolute ? nullptr : remaining);
}

// Each vDSO function becomes a system call, so that libc's inner calls of them are trapped.
void redirect_vdso(uintptr_t base) {
  constexpr std::pair<std::string_view, uint32_t> kFunctions[] = {{"__vdso_clock_gettime", SYS_clock_gettime},
                                                                  {"__vdso_gettimeofday", SYS_gettimeofday},
                                                                  {"__vdso_time", SYS_time},
                                                                  {"__vdso_getcpu", SYS_getcpu},
                                                                  {"__vdso_getrandom", SYS_io_uring_setup}};  // ENOSYS
  constexpr size_t kLargestVdso = 1 << 20;  // The kernel maps its whole file.
  ElfImage({reinterpret_cast<const char*>(base), kLargestVdso})
      .for_each_function([&](std::string_view found, const Elf64_Sym& symbol) {
        for (const auto& [name, number] : kFunctions) {
          if (name == found) replace_with_syscall(base + symbol.st_value, number);
        }
      });
}

}  // namespace

void allow_timestamps(bool allow) { sys(SYS_prctl, PR_SET_TSC, allow ? PR_TSC_ENABLE : PR_TSC_SIGSEGV); }

void take_over_clocks(uintptr_t vdso) {
  if (vdso != 0) redirect_vdso(vdso);
  allow_timestamps(false);
}

bool emulate_timestamp(const siginfo_t& info, ucontext_t& context) {
  if (info.si_code != SI_KERNEL || !reads_timestamp(context)) return false;
  constexpr uint64_t kCyclesPerNanosecond = 3;
  // No step here: the handler is on the one stack that all threads use for faults.
  give_timestamp(context, (kUptimeAtStart + the_world().spend(kReadingTakes)) * kCyclesPerNanosecond);
  return true;
}

Nanos to_nanos(const timespec& time) {
  return time.tv_sec >= kFarthest / kSecond ? kForever : std::max(time.tv_sec, -1L) * kSecond + time.tv_nsec;
}

timeval to_timeval(Nanos time) { return {time / kSecond, time % kSecond / kMicrosecond}; }

timespec time_on(clockid_t clock, Nanos time) { return to_timespec(time + origin_of(clock)); }

Nanos deadline_after(const timespec* duration) {
  const Nanos nanos = duration == nullptr ? kForever : to_nanos(*duration);
  return nanos == kForever ? kForever : the_world().now() + nanos;
}

Nanos deadline_at(clockid_t clock, const timespec* time) {
  const Nanos nanos = time == nullptr ? kForever : to_nanos(*time);
  return nanos == kForever ? kForever : nanos - origin_of(clock);
}

Answer on_time_call(Syscall& call) {
  switch (call.number) {
    case SYS_clock_gettime:
      return get_time(call.integer(0), call.pointer<timespec>(1), call.site());
    case SYS_gettimeofday:
      return get_time_of_day(call.pointer<timeval>(0), call.pointer<struct timezone>(1), call.site());
    case SYS_time:
      return get_seconds(call.pointer<time_t>(0), call.site());
    case SYS_clock_getres:
      if (auto* resolution = call.pointer<timespec>(1)) *resolution = {0, 1};
      return call.integer(0) > CLOCK_TAI ? -EINVAL : 0;
    case SYS_nanosleep:
      return sleep(call, CLOCK_MONOTONIC, false, call.pointer<timespec>(0), call.pointer<timespec>(1));
    case SYS_clock_nanosleep:
      return sleep(call, call.integer(0), (call.arg[1] & TIMER_ABSTIME) != 0, call.pointer<timespec>(2),
                   call.pointer<timespec>(3));
    case SYS_sched_yield:
      yield("sched_yield", call.site());
      return 0;
    case SYS_getrusage:
      *call.pointer<rusage>(1) = {.ru_utime = to_timeval(read_clock(call.site()))};
      return 0;
    case SYS_times: {
      const clock_t ticks = read_clock(call.site()) / (kSecond / 100);
      if (auto* times = call.pointer<tms>(0)) *times = {.tms_utime = ticks};
      return ticks;
    }
    default:
      return std::nullopt;
  }
}

// The same without the cost of a trap, and also where the vDSO cannot be changed.

RANKLE_ENTRY int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (!in_control() || clock > CLOCK_TAI) return RANKLE_REAL(clock_gettime)(clock, time);
  return static_cast<int>(get_time(clock, time, RANKLE_SITE));
}

RANKLE_ENTRY int gettimeofday(timeval* time, void* zone) noexcept {
  if (!in_control()) return RANKLE_REAL(gettimeofday)(time, zone);
  return static_cast<int>(get_time_of_day(time, static_cast<struct timezone*>(zone), RANKLE_SITE));
}

RANKLE_ENTRY time_t time(time_t* seconds) noexcept {
  return in_control() ? get_seconds(seconds, RANKLE_SITE) : RANKLE_REAL(time)(seconds);
}

}  // namespace rankle::runtime
