// The happens-before order of one run's moves, and the races in it that another run should reverse.
#pragma once

#include <vector>

#include "search/exhaustive.h"

namespace rankle::explorer {

// To reverse a race, some run must let one of `starters` move in place of move `at`. They are the actors whose next
// move can come first in the reversed order (the source set of Abdulla, Aronis, Jonsson and Sagonas, POPL 2014).
struct Reversal {
  uint32_t at;
  std::vector<trace::ActorId> starters;
};

struct Races {
  std::vector<Reversal> reversals;
  // By move: a hash of all moves up to it, which is equal for orders that differ only in moves that commute.
  std::vector<uint64_t> states;
};

// Leaves out the races whose later move is before `from`.
Races find_races(const search::Exhaustive::Log& log, uint32_t actors, uint32_t from);

}  // namespace rankle::explorer
