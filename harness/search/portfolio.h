// What each schedule is made of. Under `portfolio` the strategies take turns, and are combined: a restraint that
// happens not to matter leaves the base its chance, so one schedule serves two strategies.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

enum class Restraint : uint8_t { kFree, kPause, kReadsFrom };

struct Recipe {
  Strategy base;
  Restraint restraint = Restraint::kFree;
  bool switches_anywhere = false;  // It passes over no operation.
};

// For schedule `index`, counted from 1.
Recipe recipe_at(Strategy chosen, uint64_t index);

// How many of the schedules after `done` and before `index` have the restraint of schedule `index`.
uint32_t turn_at(Strategy chosen, uint64_t done, uint64_t index);

}  // namespace rankle::search
