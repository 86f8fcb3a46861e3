// Signals as plain data.
#pragma once

#include <csignal>
#include <ctime>

#include "trace/op.h"

namespace rankle::world {

using SignalSet = uint64_t;  // Bit n - 1 stands for signal n.

constexpr SignalSet signal_bit(int signal) { return SignalSet{1} << (signal - 1); }
constexpr SignalSet kIgnoredByDefault =
    signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
constexpr int kFirstRealTimeSignal = 32;  // From here on, a signal that is sent twice is taken twice.

// A signal with what siginfo_t says about it.
struct Signal {
  int32_t number = 0;  // 0: none.
  int32_t code = SI_USER;
  int32_t sender = 0;   // A process id. For SI_TIMER, the timer's id.
  int32_t overrun = 0;  // For SI_TIMER.
  uint64_t value = 0;   // A sigval, or a child's status.
};

// The SIGCHLD for a child that has ended with this wait status.
constexpr Signal child_signal(int32_t pid, int status) {
  const int killer = status & 0x7f;
  return {.number = SIGCHLD,
          .code = killer == 0 ? CLD_EXITED : CLD_KILLED,
          .sender = pid,
          .value = static_cast<uint64_t>(killer == 0 ? status >> 8 & 0xff : killer)};
}

// A timer that sends a signal: the one of alarm(2) and setitimer(2), or one from timer_create(2).
struct Alarm {
  static constexpr int32_t kOfSetitimer = -1;

  trace::ProcessId process;
  int32_t id = kOfSetitimer;
  trace::ActorId thread = trace::kNone;                 // kNone: the signal is for the process.
  Signal signal{.number = SIGALRM, .code = SI_KERNEL};  // Its overrun is that of the last one taken.
  int32_t clock = CLOCK_REALTIME;
  uint32_t times_set = 0;
  trace::Nanos at = trace::kForever;
  trace::Nanos interval = 0;
};

struct PendingSignal {
  Signal signal;
  trace::ProcessId process;
  trace::ActorId thread;  // kNone: whichever thread is first to accept it.
};

}  // namespace rankle::world
