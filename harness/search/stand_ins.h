// Touches of what is no object of the world's, for exhaustive search.
#pragma once

#include "search/exhaustive.h"

namespace rankle::search {

constexpr Touch stand_in(uint32_t number, bool writes) { return {number, kMaxObjects + number, writes, 0}; }

// Every move reads that the schedule and its own process go on; a move that ends either writes it.
constexpr Touch everything(bool writes) { return stand_in(0, writes); }
constexpr Touch life_of(trace::ProcessId process, bool writes) { return stand_in(1 + 2 * process, writes); }
constexpr bool is_about_ending(const Touch& touch) {
  return touch.object == kMaxObjects || (touch.object > kMaxObjects && touch.key % 2 == 1);
}

// See borders_unseen_sharing.
constexpr Touch memory_of(trace::ProcessId process) { return stand_in(2 + 2 * process, true); }

}  // namespace rankle::search
