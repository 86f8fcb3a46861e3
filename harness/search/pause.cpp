#include "search/pause.h"

namespace rankle::search {

void Pause::begin(Bench& bench) {
  const Knowledge& knowledge = *bench.knowledge;
  leader_ = 0;
  stops_.clear();
  if (const auto& untried = knowledge.untried_points; bench.studied && bench.turn < untried.size()) {
    add_stop(bench, knowledge.point(untried[untried.size() - 1 - bench.turn]), true);
    bench.study.on_attempt(stops_.back().point);
  } else if (!knowledge.points.empty()) {
    for (uint32_t count = 1 + bench.random.below(stops_.capacity()); count > 0; --count) {
      add_stop(bench, knowledge.points[bench.random.below(knowledge.points.size())], bench.random.one_in(2));
    }
  }
}

void Pause::add_stop(Bench& bench, const Point& point, bool for_all) {
  if (stops_.empty() && bench.random.one_in(2)) leader_ = point.visitor;
  stops_.push_back({point.id, for_all || point.visitor != 0 ? 0 : bench.random.below(2), for_all ? UINT32_MAX : 1});
}

void Pause::on_ready(Bench& bench, const Scene& scene, ActorId actor) {
  const Intent& intent = bench.intents[actor];
  for (Stop& stop : stops_) {
    if (stop.point != intent.point || stop.room == 0) continue;
    if (stop.free_passes > 0) {
      --stop.free_passes;
      continue;
    }
    --stop.room;
    if (leader_ != 0) end_head_start(bench, scene);
    return bench.ranking.hold(actor, bench.random);
  }
  if (leader_ != 0 && scene.actors[actor].lineage != leader_ && intent.sharing >= Sharing::kContested) {
    bench.ranking.hold(actor, bench.random);
  }
}

void Pause::end_head_start(Bench& bench, const Scene& scene) {
  leader_ = 0;
  for (ActorId actor = 0; actor < scene.actors.size(); ++actor) bench.ranking.let_go(actor);
}

}  // namespace rankle::search
