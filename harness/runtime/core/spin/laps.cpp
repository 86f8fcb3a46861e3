#include <bit>

#include "runtime/core/spin/spin.h"

namespace rankle::runtime::spin {
namespace {

// The state to compare with moves on at each power of two, as in Brent's search for a cycle.
struct Cycle {
  uint64_t writes;
  uint64_t epoch;
  uint64_t state;
  uint32_t accesses;
  uint32_t repeats;
};
Cycle cycles[trace::kMaxActors];

}  // namespace

bool has_moved_on(uint64_t writes) {
  Cycle& cycle = cycles[the_world().current()];
  const uint64_t epoch = the_world().state().epoch;
  if (cycle.writes == writes && cycle.epoch == epoch) return false;
  cycle = {.writes = writes, .epoch = epoch};
  return true;
}

bool comes_back_to(uint64_t state, uint32_t laps) {
  Cycle& cycle = cycles[the_world().current()];
  if (state == cycle.state) return cycle.accesses = 2, ++cycle.repeats > laps;
  if (std::has_single_bit(++cycle.accesses) && (cycle.repeats == 0 || cycle.accesses >= 64)) {
    cycle.state = state;
    cycle.repeats = 0;
  }
  return false;
}

}  // namespace rankle::runtime::spin
