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

constexpr Recipe kRota[] = {
    {Strategy::kRandom, Restraint::kReadsFrom},
    {Strategy::kOvertake},
    {Strategy::kSurw, Restraint::kReadsFrom},
    {Strategy::kPos, Restraint::kPause},
    {Strategy::kOvertake, Restraint::kFree, true},
    {Strategy::kPos, Restraint::kReadsFrom},
    {Strategy::kSurw, Restraint::kPause},
    {Strategy::kPct, Restraint::kPause},
    {Strategy::kSurw, Restraint::kReadsFrom},
    {Strategy::kOvertake, Restraint::kPause},
    {Strategy::kPos, Restraint::kReadsFrom},
    {Strategy::kRandom, Restraint::kPause, true},
    {Strategy::kPos},
    {Strategy::kSurw, Restraint::kPause},
    {Strategy::kPct, Restraint::kReadsFrom, true},
    {Strategy::kOvertake, Restraint::kPause},
};

// For schedule `index`, counted from 1.
constexpr Recipe recipe_at(Strategy chosen, uint64_t index) {
  const bool switches_anywhere = index % 5 == 0;
  switch (chosen) {
    case Strategy::kPortfolio:
      return kRota[(index - 1) % std::size(kRota)];
    case Strategy::kReadsFrom:
      return {Strategy::kPos, Restraint::kReadsFrom, switches_anywhere};
    case Strategy::kPause:
      return {Strategy::kPos, Restraint::kPause, switches_anywhere};
    default:
      return {chosen, Restraint::kFree, switches_anywhere};
  }
}

// How many of the schedules after `done` and before `index` have the restraint of schedule `index`.
constexpr uint32_t turn_at(Strategy chosen, uint64_t done, uint64_t index) {
  const uint64_t earlier = index > done ? index - done - 1 : 0;
  uint64_t turn = 0;
  for (uint64_t offset = 0; offset < std::min<uint64_t>(earlier, std::size(kRota)); ++offset) {
    if (recipe_at(chosen, done + 1 + offset).restraint != recipe_at(chosen, index).restraint) continue;
    turn += (earlier - offset - 1) / std::size(kRota) + 1;
  }
  return static_cast<uint32_t>(turn);
}

}  // namespace rankle::search
