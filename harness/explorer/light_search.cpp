#include "explorer/light_search.h"

#include <fmt/core.h>

namespace rankle::explorer {
namespace {

using world::Ending;
using world::Mode;

// Judging is done by one worker, so with more than this the sanitizer is no slower.
constexpr uint64_t kFreeJudgements = 8;
constexpr uint64_t kSchedulesPerJudgement = 16;

}  // namespace

std::unique_ptr<LightSearch> LightSearch::start(const Session& session, Launch launch, uint64_t checkpoint,
                                                Worker& judge) {
  launch.light = true;
  auto search = std::make_unique<LightSearch>(session, launch, checkpoint, judge);
  const Run real = judge.run(Mode::kGuide, {}, false);
  const Run light = search->pool_.first().run(Mode::kGuide, {}, false);
  const bool agrees =
      real.ending == Ending::kPass && light.ending == real.ending && light.trace_hash == real.trace_hash;
  return agrees ? std::move(search) : nullptr;
}

bool LightSearch::judge(std::vector<Batch>& batches, bool samples, const std::function<bool(const Run&)>& ends_round,
                        std::set<trace::Gap>& gaps) {
  for (Worker* worker : pool_.workers()) {
    if (batches.back().last.index == worker->world().order().index) batches.back().last.choices = worker->choices();
  }
  for (Batch& batch : batches) {
    const Run light = batch.last;
    schedules_ += light.index + 1 - batch.first;
    const bool is_clean = light.ending == Ending::kPass;
    if (light.ending == Ending::kRunning || (is_clean && !(samples && &batch == &batches.back()))) continue;

    batch.last = judge_.run(Mode::kGuide, light.choices, false);
    batch.last.index = light.index;
    if (light.ending == Ending::kFinding && batch.last.ending == Ending::kPass) {
      gaps.insert(
          {fmt::format("A schedule gave a {} with glibc's allocator, and passed with ThreadSanitizer's. Search a "
                       "plain build too.",
                       name_of(light.kind))});
    }
    judged_ += is_clean ? 0 : 1;
    const bool goes_on = is_clean ? batch.last.trace_hash == light.trace_hash
                                  : judged_ <= kFreeJudgements + schedules_ / kSchedulesPerJudgement;
    if (goes_on && !ends_round(batch.last)) continue;
    batches.resize(&batch - batches.data() + 1);
    return goes_on;
  }
  return true;
}

}  // namespace rankle::explorer
