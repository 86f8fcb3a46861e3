// alarm, setitimer and timer_create.
#include <sys/time.h>

#include <cerrno>

#include "runtime/core/call.h"
#include "runtime/core/signals.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/clock.h"

namespace rankle::runtime {
namespace {

using world::Alarm;

Nanos nanos_of(const timeval& time) { return to_nanos(timespec{time.tv_sec, time.tv_usec * trace::kMicrosecond}); }

Nanos time_left(const Alarm& alarm, Nanos least) {
  return alarm.at == kForever ? 0 : std::max(alarm.at - the_world().now(), least);
}

void set(Alarm& alarm, Nanos at, Nanos interval) {
  the_world().set_alarm(alarm, at, interval == kForever ? 0 : interval);
}

itimerval exchange_alarm(const itimerval* wanted) {
  auto& world = the_world();
  Alarm* alarm = world.find_alarm(Alarm::kOfSetitimer);
  if (alarm == nullptr) alarm = world.add_alarm({.process = local.process});
  if (alarm == nullptr) lose_control("the program has more timers than rankle can keep");
  const itimerval before{to_timeval(alarm->at == kForever ? 0 : alarm->interval),
                         to_timeval(time_left(*alarm, trace::kMicrosecond))};
  if (wanted != nullptr) {
    const Nanos delay = nanos_of(wanted->it_value);
    set(*alarm, delay == 0 || delay == kForever ? kForever : world.now() + delay, nanos_of(wanted->it_interval));
  }
  return before;
}

long use_interval_timer(const Syscall& call, const itimerval* wanted, itimerval* old) {
  if (call.integer(0) != ITIMER_REAL && wanted != nullptr && nanos_of(wanted->it_value) != 0) {
    lose_control("the program set a timer of processor time with setitimer, which is not modelled");
  }
  const itimerval before = call.integer(0) == ITIMER_REAL ? exchange_alarm(wanted) : itimerval{};
  if (old != nullptr) *old = before;
  return 0;
}

long create_timer(int clock, const sigevent* event, int* id) {
  auto& world = the_world();
  if (clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID)
    lose_control("the program made a timer of processor time with timer_create, which is not modelled");
  if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME && clock != CLOCK_TAI)
    return clock > CLOCK_TAI ? -EINVAL : -EOPNOTSUPP;
  const int number = world.my_process().timers_made;
  Alarm alarm{.process = local.process,
              .id = number,
              .signal = {.number = SIGALRM, .code = SI_TIMER, .sender = number, .value = static_cast<uint64_t>(number)},
              .clock = clock};
  if (event != nullptr) {
    const int how = event->sigev_notify;
    if (how != SIGEV_NONE && how != SIGEV_SIGNAL && how != SIGEV_THREAD && how != SIGEV_THREAD_ID) return -EINVAL;
    if (how != SIGEV_NONE && (event->sigev_signo < 1 || event->sigev_signo > kLastSignal)) return -EINVAL;
    alarm.signal.number = how == SIGEV_NONE ? 0 : event->sigev_signo;
    alarm.signal.value = reinterpret_cast<uintptr_t>(event->sigev_value.sival_ptr);
    if (how == SIGEV_THREAD_ID) {
      alarm.thread = world.find_thread(event->_sigev_un._tid);
      if (alarm.thread == kNone || world.actors()[alarm.thread].process != local.process) return -EINVAL;
    }
  }
  if (id == nullptr) return -EFAULT;
  if (world.add_alarm(alarm) == nullptr) return -EAGAIN;
  *id = world.my_process().timers_made++;
  return 0;
}

long use_timer(const Syscall& call, Alarm& alarm) {
  if (call.number == SYS_timer_getoverrun) return alarm.signal.overrun;
  if (call.number == SYS_timer_delete) return the_world().remove_alarms(local.process, alarm.id, alarm.id), 0;
  const itimerspec before{to_timespec(alarm.interval), to_timespec(time_left(alarm, 1))};
  if (call.number == SYS_timer_settime) {
    const auto* wanted = call.pointer<const itimerspec>(2);
    if (wanted == nullptr || !is_valid(&wanted->it_value) || !is_valid(&wanted->it_interval)) return -EINVAL;
    const Nanos at = (call.integer(1) & TIMER_ABSTIME) != 0 ? deadline_at(alarm.clock, &wanted->it_value)
                                                            : deadline_after(&wanted->it_value);
    const bool is_off = to_nanos(wanted->it_value) == 0;
    set(alarm, is_off ? kForever : at, is_off ? 0 : to_nanos(wanted->it_interval));
  }
  if (auto* old = call.pointer<itimerspec>(call.number == SYS_timer_settime ? 3 : 1)) *old = before;
  return 0;
}

}  // namespace

Answer on_alarm_call(Syscall& call) {
  switch (call.number) {
    case SYS_alarm: {
      const itimerval wanted{.it_value = {static_cast<unsigned>(call.arg[0]), 0}};
      const timeval left = exchange_alarm(&wanted).it_value;
      return left.tv_sec + (left.tv_usec > 0 ? 1 : 0);
    }
    case SYS_setitimer:
      return use_interval_timer(call, call.pointer<itimerval>(1), call.pointer<itimerval>(2));
    case SYS_getitimer:
      return use_interval_timer(call, nullptr, call.pointer<itimerval>(1));
    case SYS_timer_create:
      return create_timer(call.integer(0), call.pointer<const sigevent>(1), call.pointer<int>(2));
    default:
      step({.kind = OpKind::kSignal, .object = the_world().my_process().events, .site = call.site()}, call.name());
      Alarm* alarm = call.integer(0) < 0 ? nullptr : the_world().find_alarm(call.integer(0));
      return alarm == nullptr ? -EINVAL : use_timer(call, *alarm);
  }
}

}  // namespace rankle::runtime
