// Which thread gets a signal, as signal(7) describes it. Handlers are run by the runtime.
#include <bit>
#include <csignal>

#include "world/world.h"

namespace rankle::world {

constexpr std::string_view kSignalRemark =
    "Signal handlers ran at scheduling points only, not between any two instructions.";

bool World::send_signal(ProcessId id, ActorId thread, int signal) {
  Process& process = processes_[id];
  if (process.state != ProcessState::kRunning) return false;
  if (signal == SIGKILL) return true;
  const SignalSet bit = signal_bit(signal);
  const auto accepts = [&](ActorId actor) {
    return actors_[actor].process == id && actors_[actor].state != ActorState::kFinished &&
           (actors_[actor].signals_blocked & bit) == 0;
  };
  ActorId target = thread;
  for (ActorId actor = process.main; target == kNone && actor < actors_.size(); ++actor) {
    if (accepts(actor)) target = actor;
  }

  if (target == kNone || !accepts(target)) {
    (target == kNone ? process.signals_pending : actors_[target].signals_pending) |= bit;
    wake_all(process.events);  // sigwait
    return false;
  }
  if ((process.signals_handled & bit) == 0) return ((process.signals_ignored | kIgnoredByDefault) & bit) == 0;
  actors_[target].signals_pending |= bit;
  if (target != current()) journal_.note_unsearched(kSignalRemark, Risk::kHarmless);
  note_progress();
  if (target != current() || actors_[target].state == ActorState::kBlocked || scene_.actors[target].at_gate) {
    interrupt(target);
  }
  return false;
}

// Only the runtime can end a process, so one that must end is made to take the signal itself.
void World::force_signal(ProcessId id, int signal) {
  if (!send_signal(id, kNone, signal)) return;
  processes_[id].signals_pending |= signal_bit(signal);
  for (ActorId actor = 0; actor < actors_.size(); ++actor) {
    if (actors_[actor].process == id) interrupt(actor);
  }
}

int World::take_signal() {
  for (SignalSet* pending : {&me().signals_pending, &my_process().signals_pending}) {
    const SignalSet ready = *pending & ~me().signals_blocked;
    if (ready == 0) continue;
    const int signal = std::countr_zero(ready) + 1;
    *pending &= ~signal_bit(signal);
    return signal;
  }
  return 0;
}

}  // namespace rankle::world
