// Makes the choices that are not about who runs next.
#pragma once

#include <optional>

#include "search/knowledge.h"
#include "search/random.h"

namespace rankle::search {

// A fault, an early timeout or a spurious wake-up is offered many times in a schedule. A coin at each offer would put
// nearly all of them at the start, so the moment is drawn from the number of offers in earlier schedules.
class Chooser {
 public:
  void begin() {
    for (Offers& offers : offers_) offers = {};
    kills_at_files_.reset();
  }

  uint32_t choose(trace::ChoiceKind kind, uint32_t alternatives, const Measures& known, Random& random) {
    using trace::ChoiceKind;
    if (kind == ChoiceKind::kWaiter || kind == ChoiceKind::kToolSpeed || kind == ChoiceKind::kGpuRule) {
      return random.below(alternatives);
    }
    if (kind == ChoiceKind::kKill || kind == ChoiceKind::kKillAtFile) return choose_kill(kind, known, random);
    return take_offer(kind, alternatives, known, random);
  }

  // Only a schedule that declined all offers shows how many there can be.
  void end(Measures& seen) const {
    for (uint32_t kind = 0; kind < kChoiceKinds; ++kind) {
      if (offers_[kind].count > 0 && !offers_[kind].taken) seen.asked[kind].add(offers_[kind].count);
    }
  }

 private:
  struct Offers {
    uint64_t count;
    uint64_t next;  // The one to take; 0 until it is drawn.
    bool taken;
    bool dense;
  };

  // What a killed process leaves behind is its files, and few of its steps change those. Half the schedules aim at
  // them.
  uint32_t choose_kill(trace::ChoiceKind kind, const Measures& known, Random& random) {
    using trace::ChoiceKind;
    constexpr auto kAtFiles = static_cast<uint32_t>(ChoiceKind::kKillAtFile);
    if (!kills_at_files_) kills_at_files_ = known.asked[kAtFiles].samples > 0 && random.one_in(2);
    if (*kills_at_files_) return kind == ChoiceKind::kKillAtFile ? take_offer(kind, 2, known, random) : 0;
    offers_[kAtFiles].count += kind == ChoiceKind::kKillAtFile ? 1 : 0;
    const uint32_t value = take_offer(ChoiceKind::kKill, 2, known, random);
    offers_[kAtFiles].taken |= value != 0;
    return value;
  }

  uint32_t take_offer(trace::ChoiceKind kind, uint32_t alternatives, const Measures& known, Random& random) {
    using trace::ChoiceKind;
    Offers& offers = offers_[static_cast<uint32_t>(kind)];
    // Some bugs need several stale loads close together.
    if (kind == ChoiceKind::kStaleLoad && offers.count == 0) offers.dense = random.one_in(3);
    if (offers.dense) {
      ++offers.count;
      offers.taken = true;
      return random.below(alternatives);
    }
    if (offers.next == 0) {
      const bool injected =
          kind == ChoiceKind::kKill || kind == ChoiceKind::kKillAtFile || kind == ChoiceKind::kGpuFault;
      offers.next = offers.count + draw_wait(known.asked[static_cast<uint32_t>(kind)], injected ? 8 : 3, random);
    }
    if (++offers.count != offers.next || alternatives < 2) return 0;
    offers.next = 0;
    offers.taken = true;
    return 1 + random.below(alternatives - 1);
  }

  static uint64_t draw_wait(const Measure& asked, uint32_t never_one_in, Random& random) {
    if (asked.samples == 0 || random.one_in(never_one_in)) return UINT64_MAX / 2;
    // The longest schedule may be far from the usual one, as when it polled.
    const uint64_t span = random.one_in(2) ? asked.most : std::min<uint64_t>(asked.most, 2 * asked.mean_or(1));
    return 1 + random.next() % span;
  }

  Offers offers_[kChoiceKinds];
  std::optional<bool> kills_at_files_;
};

}  // namespace rankle::search
