// `portfolio`: the strategies take turns, in a fixed order.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

constexpr Strategy kRota[] = {
    Strategy::kPos,    Strategy::kOvertake,  Strategy::kReadsFrom, Strategy::kPause,
    Strategy::kSurw,   Strategy::kReadsFrom, Strategy::kPause,     Strategy::kPct,
    Strategy::kRandom, Strategy::kReadsFrom, Strategy::kPause,     Strategy::kOvertake,
};

// The strategy of schedule `index`, counted from 1.
constexpr Strategy strategy_at(Strategy chosen, uint64_t index) {
  return chosen == Strategy::kPortfolio ? kRota[(index - 1) % std::size(kRota)] : chosen;
}

// How many of the schedules after `done` and before `index` have the strategy of schedule `index`.
constexpr uint32_t turn_at(Strategy chosen, uint64_t done, uint64_t index) {
  const uint64_t earlier = index > done ? index - done - 1 : 0;
  uint64_t turn = 0;
  for (uint64_t offset = 0; offset < std::min<uint64_t>(earlier, std::size(kRota)); ++offset) {
    if (strategy_at(chosen, done + 1 + offset) != strategy_at(chosen, index)) continue;
    turn += (earlier - offset - 1) / std::size(kRota) + 1;
  }
  return static_cast<uint32_t>(turn);
}

}  // namespace rankle::search
