// The names that the parts of a result have in result.json. One list serves both reading and writing.
#pragma once

#include "trace/finding.h"

namespace rankle::reports {

#define RANKLE_FIELD(name) visit(#name, self.name)

// By OpKind.
constexpr std::string_view kOpNames[] = {"start",  "resume",   "proceed",  "spawn",    "join",    "exit",
                                         "lock",   "try-lock", "unlock",   "wait",     "notify",  "atomic",
                                         "memory", "yield",    "sleep",    "file",     "channel", "process",
                                         "signal", "tool",     "gpu-call", "gpu-work", "point"};

// Calls visit(name, member) for each member. `Self` may be const.
template <class Self, class Visit>
void for_each_field(Self& self, Visit&& visit) {
  using Type = std::remove_const_t<Self>;
  if constexpr (std::is_same_v<Type, trace::Frame>) {
    RANKLE_FIELD(function), RANKLE_FIELD(file), RANKLE_FIELD(line), RANKLE_FIELD(module), RANKLE_FIELD(python);
    RANKLE_FIELD(library), RANKLE_FIELD(source);
  } else if constexpr (std::is_same_v<Type, trace::ActorInfo>) {
    RANKLE_FIELD(name), RANKLE_FIELD(stream), RANKLE_FIELD(process), RANKLE_FIELD(rank), RANKLE_FIELD(finished);
  } else if constexpr (std::is_same_v<Type, trace::Step>) {
    RANKLE_FIELD(index), RANKLE_FIELD(actor), RANKLE_FIELD(time), RANKLE_FIELD(kind), RANKLE_FIELD(call);
    RANKLE_FIELD(object), RANKLE_FIELD(detail), RANKLE_FIELD(stack), RANKLE_FIELD(preempts);
  } else if constexpr (std::is_same_v<Type, trace::Wait>) {
    RANKLE_FIELD(actor), RANKLE_FIELD(call), RANKLE_FIELD(object), RANKLE_FIELD(blockers), RANKLE_FIELD(stack);
    RANKLE_FIELD(since), RANKLE_FIELD(polling), RANKLE_FIELD(in_cycle);
  } else if constexpr (std::is_same_v<Type, trace::Evidence>) {
    RANKLE_FIELD(label), RANKLE_FIELD(actor), RANKLE_FIELD(stack);
  } else if constexpr (std::is_same_v<Type, trace::AbsentRank>) {
    RANKLE_FIELD(rank), RANKLE_FIELD(actor), RANKLE_FIELD(doing), RANKLE_FIELD(stack);
  } else if constexpr (std::is_same_v<Type, trace::Stall>) {
    RANKLE_FIELD(actor), RANKLE_FIELD(call), RANKLE_FIELD(stack), RANKLE_FIELD(waited), RANKLE_FIELD(ended);
    RANKLE_FIELD(collective), RANKLE_FIELD(collective_stack), RANKLE_FIELD(absent), RANKLE_FIELD(advice);
  } else if constexpr (std::is_same_v<Type, trace::RankOperation>) {
    RANKLE_FIELD(communicator), RANKLE_FIELD(rank), RANKLE_FIELD(sequence), RANKLE_FIELD(text), RANKLE_FIELD(stack);
    RANKLE_FIELD(differs);
  } else if constexpr (std::is_same_v<Type, trace::CriticalPair>) {
    RANKLE_FIELD(first), RANKLE_FIELD(second);
  } else if constexpr (std::is_same_v<Type, trace::Odds>) {
    RANKLE_FIELD(step), RANKLE_FIELD(runs), RANKLE_FIELD(failures);
  } else if constexpr (std::is_same_v<Type, trace::Gap>) {
    RANKLE_FIELD(what), RANKLE_FIELD(could_hide_bug);
  } else if constexpr (std::is_same_v<Type, trace::Expectation>) {
    RANKLE_FIELD(expected), RANKLE_FIELD(met), RANKLE_FIELD(explanation);
  } else if constexpr (std::is_same_v<Type, trace::Finding>) {
    // The trace hash, the stacks and the steps have forms of their own: see result_json.cpp.
    RANKLE_FIELD(kind), RANKLE_FIELD(summary), RANKLE_FIELD(found_at), RANKLE_FIELD(occurrences);
    RANKLE_FIELD(preemptions), RANKLE_FIELD(schedule), RANKLE_FIELD(replay_command), RANKLE_FIELD(actors);
    RANKLE_FIELD(waits), RANKLE_FIELD(evidence), RANKLE_FIELD(stalls), RANKLE_FIELD(rank_operations);
    RANKLE_FIELD(critical_pair), RANKLE_FIELD(notes), RANKLE_FIELD(output), RANKLE_FIELD(delay);
    RANKLE_FIELD(advice), RANKLE_FIELD(certainty);
  } else {
    static_assert(std::is_same_v<Type, trace::Result>);
    RANKLE_FIELD(verdict), RANKLE_FIELD(name), RANKLE_FIELD(command), RANKLE_FIELD(reason), RANKLE_FIELD(exhaustive);
    RANKLE_FIELD(interrupted), RANKLE_FIELD(watched), RANKLE_FIELD(schedules), RANKLE_FIELD(steps);
    RANKLE_FIELD(seconds), RANKLE_FIELD(distinct), RANKLE_FIELD(still_growing), RANKLE_FIELD(behind_fault);
    RANKLE_FIELD(session), RANKLE_FIELD(expectation), RANKLE_FIELD(notes), RANKLE_FIELD(unsearched);
    RANKLE_FIELD(findings), RANKLE_FIELD(short_stalls), RANKLE_FIELD(output);
  }
}

#undef RANKLE_FIELD

}  // namespace rankle::reports
