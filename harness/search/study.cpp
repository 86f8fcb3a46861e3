#include "search/study.h"

#include <utility>

namespace rankle::search {

using trace::OpKind;

void Study::begin() {
  in_event_ = false;
  novelty_ = 0;
  novelty_is_point_ = false;
  told_.clear();
  uses_.clear();
  trail_.clear();
  sightings_.clear();
  events_.clear();
  usages_.clear();
}

void Study::on_step(const Scene& scene, ActorId actor, uint64_t point) {
  const trace::Op& op = scene.actors[actor].op;
  // Python's switch points are too many to try one by one, and a join has no order to vary.
  in_event_ = point != 0 && op.kind != OpKind::kProceed && op.kind != OpKind::kJoin && !events_.full();
  // A long run keeps its last room for points that it has not passed lately. `told_` is free until the end.
  if (in_event_ && events_.size() >= events_.capacity() / 2) in_event_ = told_.add(use_id(actor, point));
  if (in_event_) {
    const bool life_event = is_life_event(op.kind);
    events_.push_back({point, actor, life_event ? kNone : op.object, trail_.size(), op.access == trace::Access::kWrite,
                       true, op.kind == OpKind::kTryLock, scene.runnable.size() > 1, life_event,
                       op.kind == OpKind::kSpawn});
    in_event_ = !life_event;
  }
  extend_trail(actor);
}

void Study::on_touch(ObjectId object, trace::Access access) {
  if (!in_event_ || events_.full() || events_.back().object == object) return;
  Event& event = events_.push_back(events_.back());
  event.object = object;
  event.writes = access == trace::Access::kWrite;
  event.announced = false;
}

void Study::on_attempt(uint64_t id) { tell({.kind = Sighting::Kind::kSettled, .id = id}); }

void Study::extend_trail(uint32_t item) {
  if (!trail_.full()) trail_.push_back(item);
}

void Study::end(const Scene& scene, const Knowledge& knowledge, Tidings& tidings) {
  if (events_.size() >= events_.capacity() / 2) told_.clear();
  find_contested(scene, knowledge);
  for (uint32_t index = 0; index < events_.size(); ++index) examine(scene, knowledge, index);
  tell_uses(scene, knowledge);

  // In the first schedule everything is new, and needs no trail to reach it.
  if (novelty_ != 0 && knowledge.done > 0 && events_[novelty_at_].position + 1 < trail_.size() &&
      !knowledge.trails.full() && !tidings.trails.full()) {
    tidings.sightings.push_back({.kind = Sighting::Kind::kTrail, .number = tidings.trails.size(), .id = novelty_});
    cut_trail();
    tidings.trails.push_back(trail_);
  }
  for (const Sighting& sighting : sightings_) tidings.sightings.push_back(sighting);
}

// Keeps only the steps that the novelty depends on, so that the other actors still have their moves to make.
void Study::cut_trail() {
  stops_.clear();
  const Event& novelty = events_[novelty_at_];
  stops_[novelty.actor].needed = true;
  for (uint32_t index = novelty_at_ + (novelty_is_point_ ? 0 : 1); index-- > 0;) {
    const Event& event = events_[index];
    Stop& stop = stops_[event.actor];
    stop.needed |= event.spawns;
    if (event.object != kNone) {
      Usage& usage = usages_[event.object];
      stop.needed |= usage.written_later || (usage.read_later && event.writes);
      if (stop.needed) (event.writes ? usage.written_later : usage.read_later) = true;
    }
    if (!stop.needed) stop.position = event.position;
  }
  uint32_t kept = 0;
  bool keeps = true;
  for (uint32_t position = 0; position < novelty.position + (novelty_is_point_ ? 0 : 1); ++position) {
    if (trail_[position] < kTrailValue) keeps = position < stops_[trail_[position]].position;
    if (keeps) trail_[kept++] = trail_[position];
  }
  trail_.resize(kept);
}

void Study::find_contested(const Scene& scene, const Knowledge& knowledge) {
  for (const Event& event : events_) {
    if (event.object == kNone) continue;
    Usage& usage = usages_[event.object];
    if (usage.first == kNone) {
      usage.first = event.actor;
      usage.contested = Sharing(knowledge.sharing.get(scene.objects[event.object].key)) >= Sharing::kContested;
    }
    usage.several |= usage.first != event.actor;
    usage.written |= event.writes;
    usage.probed |= event.probes && event.announced;
    usage.contested |= usage.several && usage.written;
  }
  // Strategies see only the announced object, so it stands for all that its step touches.
  ObjectId announced = kNone;
  for (const Event& event : events_) {
    if (event.announced) {
      announced = event.object;
    } else if (announced != kNone && usages_[event.object].contested) {
      usages_[announced].contested = true;
    }
  }
}

void Study::examine(const Scene& scene, const Knowledge& knowledge, uint32_t index) {
  const Event& event = events_[index];
  if (event.object == kNone) {
    if (event.life_event) tell_point(scene, knowledge, event, 0, false);
    return;
  }
  Usage& usage = usages_[event.object];
  const uint64_t object = scene.objects[event.object].key;
  const auto sharing = static_cast<uint32_t>(!usage.contested ? Sharing::kPrivate
                                             : usage.probed   ? Sharing::kProbed
                                                              : Sharing::kContested);
  if (!std::exchange(usage.told, true) && knowledge.sharing.get(object) < sharing &&
      (knowledge.sharing.get(object) != 0 || !knowledge.sharing.full())) {
    tell({.kind = Sighting::Kind::kObject, .number = sharing, .id = object});
  }
  if (!usage.contested) return;
  if (!event.announced) return tell_point(scene, knowledge, event, 0, false);

  const uint64_t lineage = scene.actors[event.actor].lineage;
  uses_.add(use_id(lineage, 0));
  tell_point(scene, knowledge, event, object, uses_.add(use_id(lineage, object)));

  const Event* write = usage.last_write == kNone ? nullptr : &events_[usage.last_write];
  if (event.writes) usage.last_write = index;
  if (write != nullptr && write->actor == event.actor) return;
  const uint64_t link = link_id(write == nullptr ? 0 : write->point, event.point);
  if (knowledge.settled.full() || knowledge.settled.get(link) != 0 || !told_.add(link)) return;
  tell({.kind = Sighting::Kind::kSettled, .id = link});
  if (!novelty_is_point_ && event.rivalled) {
    novelty_ = link;
    novelty_at_ = index;
  }
}

void Study::tell_point(const Scene& scene, const Knowledge& knowledge, const Event& event, uint64_t object,
                       bool opens) {
  // No order can be varied in what the main thread does before it starts others, or after it has joined them.
  if (!event.rivalled && event.actor == 0) return;
  const uint64_t visitor = scene.actors[event.actor].lineage;
  const uint32_t number = knowledge.point_numbers.get(event.point);
  if (number == 0 ? knowledge.points.full()
                  : knowledge.point(number).visitor == 0 || knowledge.point(number).visitor == visitor) {
    return;
  }
  // Two visitors are enough to show that there are several.
  if (!told_.add(use_id(visitor, event.point)) || ++told_[event.point] > 2) return;
  tell({Sighting::Kind::kPoint, event.writes, opens, 0, event.point, object, visitor});
  if (number == 0 && told_.get(event.point) == 1) {
    novelty_ = event.point;
    novelty_at_ = &event - events_.begin();
    novelty_is_point_ = true;
  }
}

void Study::tell_uses(const Scene& scene, const Knowledge& knowledge) {
  if (knowledge.uses.full()) return;
  for (const Event& event : events_) {
    if (!event.announced || event.object == kNone || !usages_[event.object].contested) continue;
    for (const uint64_t object : {scene.objects[event.object].key, uint64_t{0}}) {
      const uint64_t id = use_id(scene.actors[event.actor].lineage, object);
      const uint32_t count = std::exchange(uses_[id], 0);
      if (count > std::max(knowledge.uses.get(id), 1U))
        tell({.kind = Sighting::Kind::kUses, .number = count, .id = id});
    }
  }
}

void Study::tell(const Sighting& sighting) {
  if (!sightings_.full()) sightings_.push_back(sighting);
}

}  // namespace rankle::search
