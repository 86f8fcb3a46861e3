// Which thread gets a signal, as signal(7) describes it. Handlers are run by the runtime.
#include <bit>
#include <csignal>

#include "world/text.h"
#include "world/world.h"

namespace rankle::world {

bool World::accepts(ActorId id, int signal) const {
  const Actor& actor = actors_[id];
  return actor.state != ActorState::kFinished &&
         (actor.signals_blocked & ~actor.signals_awaited & signal_bit(signal)) == 0;
}

// Linux gives the signal to the main thread if that accepts it. But a thread that is running blocks all signals at
// moments of which it knows nothing, as within pthread_create, and then any other may get it.
ActorId World::choose_taker(ProcessId id, int signal) {
  const ActorId main = processes_[id].main;
  const auto is_candidate = [&](ActorId actor) { return actors_[actor].process == id && accepts(actor, signal); };
  uint32_t candidates = 0;
  for (ActorId actor = main; actor < actors_.size(); ++actor) candidates += is_candidate(actor) ? 1 : 0;
  const bool is_settled =
      settings_.first_edition() || (is_candidate(main) && (main == current() || !scene_.can_run(main)));
  if (!is_settled && candidates > 1 && state_.idle && is_proving()) {
    journal_.note_unsearched("A timer's signal went to the first of several threads that could take it.",
                             Risk::kCouldHideBug);
  }
  uint32_t skips = is_settled ? 0 : choose(trace::ChoiceKind::kWaiter, candidates);
  for (ActorId actor = main; actor < actors_.size(); ++actor) {
    if (is_candidate(actor) && skips-- == 0) return actor;
  }
  return kNone;
}

SignalSet& World::pending_of(ProcessId process, ActorId thread) {
  return thread == kNone ? processes_[process].signals_pending : actors_[thread].signals_pending;
}

void World::make_pending(const PendingSignal& added) {
  SignalSet& pending = pending_of(added.process, added.thread);
  const int number = added.signal.number;
  if ((pending & signal_bit(number)) != 0 && (number < kFirstRealTimeSignal || settings_.first_edition())) return;
  if (signals_.full())
    return end(Ending::kLostControl, Text("more than ", signals_.capacity(), " signals were pending"));
  signals_.push_back(added);
  pending |= signal_bit(number);
}

bool World::send_signal(ProcessId id, ActorId thread, const Signal& signal) {
  Process& process = processes_[id];
  if (process.state != ProcessState::kRunning) return false;
  touch(process.events, Access::kWrite);  // What happens depends on the handlers and masks.
  if (signal.number == SIGKILL) return true;
  const SignalSet bit = signal_bit(signal.number);
  const bool handled = (process.signals_handled & bit) != 0;
  const bool ignored = !handled && ((process.signals_ignored | kIgnoredByDefault) & bit) != 0;
  const bool is_wanted = handled || std::any_of(actors_.begin() + process.main, actors_.end(), [&](const Actor& actor) {
                           return actor.process == id && (actor.signals_awaited & bit) != 0;
                         });
  if (!ignored && thread != current()) touch_whole_process(id);

  ActorId taker = thread;
  if (taker == kNone && is_wanted) taker = choose_taker(id, signal.number);
  for (ActorId actor = process.main; taker == kNone && actor < actors_.size(); ++actor) {
    if (actors_[actor].process == id && accepts(actor, signal.number)) taker = actor;
  }
  if (taker == kNone || !accepts(taker, signal.number) || (actors_[taker].signals_awaited & bit) != 0) {
    make_pending({signal, id, taker});
    wake_all(process.events);  // sigwait
    if (state_.signals_are_read) wake_all(state_.io);
    return false;
  }
  if (!handled) return !ignored;
  make_pending({signal, id, taker});
  if (taker != current()) {
    journal_.note_unsearched("Signal handlers ran at scheduling points only, not between any two instructions.",
                             Risk::kCouldHideBug);
  }
  note_progress();
  if (taker != current() || actors_[taker].state == ActorState::kBlocked || scene_.actors[taker].at_gate)
    interrupt(taker);
  return false;
}

void World::force_signal(ProcessId id, ActorId thread, const Signal& signal) {
  if (!send_signal(id, thread, signal)) return;
  make_pending({signal, id, kNone});
  for (ActorId actor = 0; actor < actors_.size(); ++actor) {
    if (actors_[actor].process == id) interrupt(actor);
  }
}

Signal World::take_signal(SignalSet among) {
  const ProcessId process = me().process;
  for (const ActorId thread : {current(), kNone}) {
    SignalSet& pending = pending_of(process, thread);
    if ((pending & among) == 0) continue;
    const int number = std::countr_zero(pending & among) + 1;
    const auto matches = [&](const PendingSignal& other) {
      return other.process == process && other.thread == thread && other.signal.number == number;
    };
    PendingSignal* oldest = std::find_if(signals_.begin(), signals_.end(), matches);
    const Signal signal = oldest->signal;
    std::copy(oldest + 1, signals_.end(), oldest);
    signals_.pop_back();
    if (std::none_of(oldest, signals_.end(), matches)) pending &= ~signal_bit(number);
    if (thread == kNone) touch(my_process().events, Access::kWrite);
    if (Alarm* alarm = signal.code == SI_TIMER ? find_alarm(signal.sender) : nullptr)
      alarm->signal.overrun = signal.overrun;
    return signal;
  }
  return {};
}

void World::discard_signals(ProcessId process, ActorId thread, SignalSet which) {
  const PendingSignal* kept = std::remove_if(signals_.begin(), signals_.end(), [&](const PendingSignal& pending) {
    const SignalSet bit = signal_bit(pending.signal.number);
    const bool goes = pending.process == process && (thread == kNone || pending.thread == thread) && (which & bit) != 0;
    if (goes) pending_of(process, pending.thread) &= ~bit;
    return goes;
  });
  signals_.resize(kept - signals_.begin());
}

}  // namespace rankle::world
