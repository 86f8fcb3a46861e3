#include "explorer/certainty.h"

#include <map>

#include "explorer/shrink_trials.h"

namespace rankle::explorer {
namespace {

constexpr uint64_t kEvenPoints = 6;
constexpr uint32_t kRunsAtAPoint = 12;
constexpr uint32_t kFewestRuns = 3;
constexpr uint32_t kMostBisections = 6;

class Curve {
 public:
  Curve(Worker& worker, const Run& failing, const std::function<bool(bool)>& has_time)
      : worker_(worker), failing_(failing), has_time_(has_time) {}

  std::vector<trace::Odds> measure(std::optional<uint64_t> turning_point) {
    const uint64_t length = failing_.steps - failing_.first_choice;
    for (uint64_t n = 0; n <= kEvenPoints; ++n) add(failing_.first_choice + (length - 1) * n / kEvenPoints);
    if (turning_point) add(*turning_point), add(*turning_point + 1);
    // Point by point, a short budget would leave half a curve.
    for (; rounds_ < kRunsAtAPoint; ++rounds_) {
      for (auto& [step, odds] : points_) {
        if (!try_from(odds)) return rounds_ < kFewestRuns ? std::vector<trace::Odds>() : list();
      }
    }
    for (uint32_t times = 0; times < kMostBisections && narrow(); ++times) {
    }
    return list();
  }

 private:
  void add(uint64_t step) { points_.try_emplace(step, trace::Odds{step}); }

  // Measures halfway between the last point from which a run passed and the next.
  bool narrow() {
    const auto unsure = std::find_if(points_.rbegin(), points_.rend(),
                                     [](const auto& point) { return point.second.failures < point.second.runs; });
    if (unsure == points_.rend() || unsure == points_.rbegin()) return false;
    trace::Odds odds{(unsure->first + std::prev(unsure)->first) / 2};
    if (odds.step == unsure->first) return false;
    while (odds.runs < kRunsAtAPoint) {
      if (!try_from(odds)) return false;
    }
    points_[odds.step] = odds;
    return true;
  }

  bool try_from(trace::Odds& odds) {
    if (!has_time_(rounds_ >= kFewestRuns) || worker_.must_stop()) return false;
    const trace::Choices start{turns_before(failing_, odds.step), failing_.choices.picks};
    const Run run = worker_.go_on_at_random(start, ++runs_, failing_.kind == trace::FindingKind::kLivelock);
    if (run.ending == world::Ending::kRunning) return false;
    ++odds.runs;
    odds.failures += run.ending == world::Ending::kFinding && run.kind == failing_.kind ? 1 : 0;
    return true;
  }

  std::vector<trace::Odds> list() const {
    std::vector<trace::Odds> curve;
    curve.reserve(points_.size());
    for (const auto& [step, odds] : points_) curve.push_back(odds);
    return curve;
  }

  Worker& worker_;
  const Run& failing_;
  const std::function<bool(bool)>& has_time_;
  std::map<uint64_t, trace::Odds> points_;
  uint64_t runs_ = 0;
  uint32_t rounds_ = 0;
};

}  // namespace

std::vector<trace::Odds> measure_certainty(Worker& worker, const Run& failing, std::optional<uint64_t> turning_point,
                                           const std::function<bool(bool)>& has_time) {
  if (failing.choices.turns.empty()) return {};
  return Curve(worker, failing, has_time).measure(turning_point);
}

}  // namespace rankle::explorer
