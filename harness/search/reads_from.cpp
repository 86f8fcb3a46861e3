#include "search/reads_from.h"

namespace rankle::search {
namespace {

// Each change looks at all actors again, so an aim that keeps changing without being met is given up.
constexpr uint32_t kMostChanges = 16;
constexpr uint64_t kEasyUpTo = 4;  // Schedules.

// Any of the object's last points, with equal chances.
uint32_t draw_writer(const Knowledge& knowledge, uint64_t object, Random& random) {
  constexpr uint32_t kMostCandidates = 32;
  uint32_t writer = 0;
  uint32_t candidates = 1;
  for (uint32_t number = knowledge.last_points.get(object), looks = 0; number != 0 && looks < kMostCandidates;
       number = knowledge.point(number).previous, ++looks) {
    if (knowledge.point(number).writes && random.one_in(++candidates)) writer = number;
  }
  return writer;
}

const Trail* trail_numbered(const Knowledge& knowledge, uint32_t number) {
  return number == 0 ? nullptr : &knowledge.trails[number - 1];
}

uint64_t object_of(const Scene& scene, ActorId actor) {
  const trace::Op& op = scene.actors[actor].op;
  return op.minor || op.object == kNone ? 0 : scene.objects[op.object].key;
}

}  // namespace

const Trail* ReadsFrom::begin(Bench& bench) {
  const Knowledge& knowledge = *bench.knowledge;
  Random& random = bench.random;
  aims_.clear();
  if (knowledge.points.empty()) return nullptr;

  // A point that took long to find may be the first of several.
  const bool is_recent = knowledge.frontier_at > kEasyUpTo && knowledge.done < 2 * knowledge.frontier_at + 16;
  if (knowledge.frontier != 0 && random.one_in(is_recent ? 2 : 12)) {
    return trail_numbered(knowledge, knowledge.frontier);
  }

  const auto& untried = knowledge.untried_links;
  if (bench.studied && bench.turn < untried.size() && (untried.size() < 32 || !random.one_in(3))) {
    const Link link = untried[untried.size() - 1 - bench.turn];
    bench.study.on_attempt(knowledge.id_of(link));
    aim_at(knowledge, link);
    const uint32_t trail = knowledge.point(std::max(link.writer, link.reader)).trail;
    return random.one_in(2) ? trail_numbered(knowledge, trail) : nullptr;
  }

  for (uint32_t count = 1 + random.below(aims_.capacity()); count > 0; --count) {
    const uint32_t reader = 1 + random.below(knowledge.points.size());
    const uint64_t object = knowledge.point(reader).object;
    if (object != 0) aim_at(knowledge, {draw_writer(knowledge, object, random), reader});
  }
  if (knowledge.trails.empty() || random.one_in(2)) return nullptr;
  // The latest trails lead furthest.
  const uint32_t reach = std::min(knowledge.trails.size(), 2U << random.below(8));
  return trail_numbered(knowledge, knowledge.trails.size() - random.below(reach));
}

void ReadsFrom::aim_at(const Knowledge& knowledge, Link link) {
  const Point& reader = knowledge.point(link.reader);
  const uint64_t writer = link.writer == 0 ? 0 : knowledge.point(link.writer).id;
  aims_.push_back({reader.object, writer, reader.id, writer == 0, kNone, 0});
}

void ReadsFrom::on_ready(Bench& bench, const Scene& scene, ActorId actor) const {
  if (must_wait(bench, scene, actor)) {
    bench.ranking.hold(actor, bench.random);
  } else {
    bench.ranking.let_go(actor);
  }
}

bool ReadsFrom::must_wait(Bench& bench, const Scene& scene, ActorId actor) const {
  const uint64_t object = object_of(scene, actor);
  return std::any_of(aims_.begin(), aims_.end(), [&](const Aim& aim) {
    if (aim.object != object) return false;
    if (bench.intents[actor].point == aim.reader) return !aim.written || aim.author == actor;
    return aim.written && scene.actors[actor].op.access == trace::Access::kWrite;
  });
}

void ReadsFrom::on_step(Bench& bench, const Scene& scene, ActorId actor) {
  const uint64_t object = object_of(scene, actor);
  const uint64_t point = bench.intents[actor].point;
  bool changed = false;
  for (uint32_t index = aims_.size(); index-- > 0;) {
    Aim& aim = aims_[index];
    if (aim.object != object) continue;
    bool over = point == aim.reader && aim.written && aim.author != actor;
    if (!over && scene.actors[actor].op.access == trace::Access::kWrite) {
      aim.author = actor;
      if (aim.written == (point == aim.writer)) continue;
      aim.written = !aim.written;
      over = aim.writer == 0 || ++aim.changes == kMostChanges;
      changed = true;
    }
    if (over) {
      aim = aims_.back();
      aims_.pop_back();
      changed = true;
    }
  }
  if (changed) reconsider(bench, scene);
}

void ReadsFrom::reconsider(Bench& bench, const Scene& scene) {
  for (ActorId actor = 0; actor < scene.actors.size(); ++actor) {
    if (bench.intents[actor].pending && must_wait(bench, scene, actor) != bench.ranking.is_held(actor)) {
      on_ready(bench, scene, actor);
    }
  }
}

}  // namespace rankle::search
