#include "search/searcher.h"

namespace rankle::search {

void Searcher::begin(Strategy, uint64_t seed, uint64_t index, const Knowledge&, const Scene&) {
  random_ = Random(trace::mix(trace::mix(1, seed), index));
}
void Searcher::on_ready(const Scene&, ActorId) {}
ActorId Searcher::pick(const Scene& scene) { return scene.runnable[random_.below(scene.runnable.size())]; }
void Searcher::on_step(const Scene&, ActorId) {}
void Searcher::on_touch(const Scene&, ObjectId, trace::Access) {}
void Searcher::on_idle(const Scene&) {}
void Searcher::on_process_end(const Scene&, trace::ProcessId, bool) {}
uint32_t Searcher::choose(const Scene&, trace::ChoiceKind kind, uint32_t alternatives) {
  return kind == trace::ChoiceKind::kKill ? random_.below(8) == 0 : random_.below(alternatives);
}
void Searcher::end(const Scene&) {}

uint64_t round_end(uint64_t done) { return done + std::min<uint64_t>(done / 2 + 1, 4096); }
void learn(Knowledge&, std::span<Searcher* const>) {}

}  // namespace rankle::search
