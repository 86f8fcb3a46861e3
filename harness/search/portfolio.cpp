#include "search/portfolio.h"

namespace rankle::search {
namespace {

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

}  // namespace

Recipe recipe_at(Strategy chosen, uint64_t index) {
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

uint32_t turn_at(Strategy chosen, uint64_t done, uint64_t index) {
  const uint64_t earlier = index > done ? index - done - 1 : 0;
  uint64_t turn = 0;
  for (uint64_t offset = 0; offset < std::min<uint64_t>(earlier, std::size(kRota)); ++offset) {
    if (recipe_at(chosen, done + 1 + offset).restraint != recipe_at(chosen, index).restraint) continue;
    turn += (earlier - offset - 1) / std::size(kRota) + 1;
  }
  return static_cast<uint32_t>(turn);
}

}  // namespace rankle::search
