#include "search/exhaustive.h"

#include <utility>

#include "search/interleaving.h"
#include "search/stand_ins.h"

namespace rankle::search {
namespace {

using trace::Access;
using trace::ChoiceKind;
using trace::OpKind;

Touch touch_of(const Scene& scene, ObjectId object, Access access) {
  return {scene.objects[object].key, object, access == Access::kWrite, scene.objects[object].held};
}

bool commute(std::span<const Touch> first, std::span<const Touch> second) {
  return std::none_of(first.begin(), first.end(), [&](const Touch& a) {
    return std::any_of(second.begin(), second.end(),
                       [&](const Touch& b) { return a.key == b.key && (a.writes || b.writes); });
  });
}

}  // namespace

void Exhaustive::Log::clear() {
  overflowed = ended = false;
  moves.clear();
  actors.clear();
  touches.clear();
  followed.clear();
  values.clear();
  gated.clear();
}

template <class List, class Item>
void Exhaustive::append(List& list, const Item& item) {
  if (list.full()) {
    log.overflowed = true;
  } else {
    list.push_back(item);
  }
}

void Exhaustive::begin(const Scene& scene) {
  log.clear();
  standings_.clear();
  for (Sleeper& sleeper : plan.sleepers) sleeper.woken_by = kNone;
  picked_ = idled_ = repeated_ = ended_process_ = false;
  for (ActorId actor = 0; actor < scene.actors.size(); ++actor) {
    standings_[actor].pending = scene.is_runnable(actor) || scene.actors[actor].at_gate;
  }
  log.moves.push_back({.actor = scene.current, .rival = kNone, .lineage = scene.actors[scene.current].lineage});
  open_ = true;
}

void Exhaustive::on_ready(const Scene& scene, ActorId actor) {
  if (std::exchange(standings_[actor].pending, true) || !open_ || actor == scene.current) return;
  // A wake that only reads the queue is a hint to look again, as for descriptors. What the waiter then finds orders it.
  const trace::Op& op = scene.actors[actor].op;
  const Touch* queue = op.kind == OpKind::kResume ? find_touch(op.object) : nullptr;
  if (queue == nullptr || queue->writes) append(log.actors, actor);
}

ActorId Exhaustive::pick(const Scene& scene) {
  close_move(scene);
  if (log.overflowed || repeated_) return kNone;
  ActorId best = kNone;
  bool any_enabled = false;
  const uint32_t next = log.moves.size();
  for (const ActorId actor : scene.runnable) {
    if (!scene.can_run(actor)) continue;
    any_enabled = true;
    if (next < plan.actors.size() ? actor != plan.actors[next] : standings_[actor].asleep) continue;
    // The current actor, or else the next in turn.
    if (best == kNone || actor - scene.current < best - scene.current) best = actor;
  }
  picked_ = any_enabled;
  return any_enabled ? best : scene.runnable[0];
}

void Exhaustive::on_step(const Scene& scene, ActorId actor) {
  if (!open_ || actor != scene.current) open_move(scene, actor);
  const Contender& contender = scene.actors[actor];
  standings_[actor].pending = standings_[actor].gated = false;
  if (contender.op.object != kNone) on_touch(scene, contender.op.object, contender.op.access);
  if (borders_unseen_sharing(contender.op)) add(memory_of(contender.process));
}

void Exhaustive::open_move(const Scene& scene, ActorId actor) {
  close_move(scene);
  const Contender& contender = scene.actors[actor];
  const OpKind interrupted = scene.actors[scene.current].op.kind;
  const bool has_rival = log.moves.size() > 1 && !idled_ && scene.can_run(scene.current) &&
                         interrupted != OpKind::kYield && interrupted != OpKind::kResume;
  Move move{.actor = actor,
            .rival = has_rival ? scene.current : kNone,
            .lineage = contender.lineage,
            .kind = contender.op.kind,
            .blocked_by = contender.op.blocked_by,
            .after_idle = std::exchange(idled_, false),
            .forced = !std::exchange(picked_, false)};
  move.enabled.begin = log.actors.size();
  for (const ActorId other : scene.runnable) {
    if (scene.can_run(other)) append(log.actors, other);
  }
  move.enabled.end = move.woken.begin = log.actors.size();
  move.touches.begin = log.touches.size();
  move.followed.begin = log.followed.size();
  move.values.begin = log.values.size();
  append(log.moves, move);
  ended_process_ = false;
  open_ = true;
}

void Exhaustive::close_move(const Scene& scene) {
  if (!open_) return;
  Move& move = log.moves.back();
  const Contender& mover = scene.actors[move.actor];
  if (standings_[move.actor].pending && borders_unseen_sharing(mover.op)) add(memory_of(mover.process));
  move.woken.end = log.actors.size();
  move.followed.end = log.followed.size();
  move.values.end = log.values.size();
  move.silent = log.touches.size() == move.touches.begin && move.woken.begin == move.woken.end &&
                move.values.begin == move.values.end && !move.cuts_off;
  add(everything(move.cuts_off));
  add(life_of(mover.process, false));
  move.touches.end = log.touches.size();

  move.gated.begin = log.gated.size();
  for (ActorId actor = 0; actor < scene.actors.size(); ++actor) {
    const Contender& contender = scene.actors[actor];
    const bool gated = (scene.is_runnable(actor) || contender.at_gate) && !scene.can_run(actor);
    if (!std::exchange(standings_[actor].gated, gated) && gated) {
      append(log.gated,
             Gated{actor, contender.op.blocked_by, touch_of(scene, contender.op.object, contender.op.access)});
    }
  }
  move.gated.end = log.gated.size();
  if (log.moves.size() >= plan.actors.size()) wake_sleepers(move);
  open_ = false;
}

void Exhaustive::wake_sleepers(const Move& move) {
  for (Sleeper& sleeper : plan.sleepers) {
    if (sleeper.woken_by != kNone) continue;
    const bool is_own = sleeper.actor == move.actor;
    const bool sleeps = !is_own && commute(sleeper.touches.of(plan.touches), move.touches.of(log.touches));
    repeated_ |= is_own && std::ranges::equal(sleeper.values.of(plan.sleepers_values), move.values.of(log.values), {},
                                              {}, &Value::value);
    standings_[sleeper.actor].asleep = sleeper.with_siblings;
    if (!sleeps) sleeper.woken_by = log.moves.size() - 1;
  }
  for (const Sleeper& sleeper : plan.sleepers) {
    if (sleeper.woken_by != kNone) standings_[sleeper.actor].asleep = false;
  }
}

void Exhaustive::on_touch(const Scene& scene, ObjectId object, Access access) { add(touch_of(scene, object, access)); }

Touch* Exhaustive::find_touch(ObjectId object) {
  Touch* found = std::find_if(log.touches.begin() + log.moves.back().touches.begin, log.touches.end(),
                              [&](const Touch& touch) { return touch.object == object; });
  return found == log.touches.end() ? nullptr : found;
}

void Exhaustive::add(const Touch& touch) {
  if (!open_) return;
  // The first touch of an object has the lock's state before the move.
  Touch* earlier = find_touch(touch.object);
  if (earlier == nullptr) return append(log.touches, touch);
  earlier->writes |= touch.writes;
}

void Exhaustive::on_follow(ObjectId object) {
  if (open_) append(log.followed, object);
}

void Exhaustive::on_idle(const Scene& scene) {
  close_move(scene);
  idled_ = true;
}

void Exhaustive::on_process_end(trace::ProcessId process, bool cuts_off) {
  add(life_of(process, true));
  ended_process_ = true;
  if (open_) log.moves.back().cuts_off |= cuts_off;
}

uint32_t Exhaustive::choose(const Scene& scene, ChoiceKind kind, uint32_t alternatives) {
  if (!open_) return 0;
  // A wait in a loop could return early for ever, so each actor's does once.
  Standing& standing = standings_[scene.current];
  bool unlimited = false;
  bool& spent = kind == ChoiceKind::kSpuriousWakeup ? standing.woke_spuriously
                : kind == ChoiceKind::kEarlyTimeout ? standing.timed_out_early
                                                    : unlimited;
  if (spent) return 0;
  const uint32_t next = log.values.size();
  const uint32_t value = next < plan.values.size() ? std::min(plan.values[next], alternatives - 1) : 0;
  append(log.values, Value{value, alternatives});
  spent = value != 0;
  return value;
}

void Exhaustive::end(const Scene& scene) {
  if (open_) {
    Move& move = log.moves.back();
    move.cuts_off |= !ended_process_ || std::any_of(scene.runnable.begin(), scene.runnable.end(), [&](ActorId actor) {
      return actor != move.actor && scene.can_run(actor);
    });
  }
  close_move(scene);
  log.ended = true;
}

}  // namespace rankle::search
