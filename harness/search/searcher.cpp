#include "search/searcher.h"

namespace rankle::search {
namespace {

using trace::mix;
using trace::OpKind;

constexpr uint32_t kTrustPrivacyAfter = 16;  // Schedules. An object may be shared only on a rare path.
constexpr uint32_t kVisitsToldApart = 3;
constexpr uint32_t kMostWorkers = 1024;

// When a crowd wants one lock, a strategy could pick each of them in vain before it comes back to the holder.
constexpr uint32_t kCrowd = 128;
constexpr uint32_t kMostPicksInACrowd = 3;

bool is_plain_access(OpKind kind) {
  return kind == OpKind::kLock || kind == OpKind::kTryLock || kind == OpKind::kAtomic || kind == OpKind::kMemory ||
         kind == OpKind::kFile;
}

}  // namespace

template <class Function>
void Searcher::with_base(const Function& function) {
  switch (recipe_.base) {
    case Strategy::kPct:
      return function(pct_);
    case Strategy::kPos:
      return function(pos_);
    case Strategy::kSurw:
      return function(surw_);
    case Strategy::kOvertake:
      return function(overtake_);
    default:
      return function(random_walk_);
  }
}

void Searcher::begin(Strategy strategy, uint64_t seed, uint64_t index, const Knowledge& knowledge, const Scene& scene,
                     bool midway) {
  recipe_ = recipe_at(strategy, index);
  passer_ = kNone;
  if (is_exhaustive()) return exhaustive_.begin(scene);

  index_ = index;
  midway_ = midway;
  steps_ = major_steps_ = picks_since_step_ = trail_position_ = 0;
  last_stepper_ = kNone;
  trail_ = nullptr;
  tidings_.seed = seed;
  chooser_.begin();
  interleaving_.begin(scene.current);
  visits_.clear();
  sharing_.clear();

  bench_.knowledge = &knowledge;
  bench_.random = Random(mix(mix(1, seed), index));
  bench_.ranking.clear();
  bench_.intents.clear();
  bench_.studied = !midway && Study::covers(index, knowledge);
  if (bench_.studied) {
    bench_.turn = turn_at(strategy, knowledge.done, index);
    bench_.study.begin();
  }
  const Measure& steps = recipe_.switches_anywhere ? knowledge.measures.steps : knowledge.measures.major_steps;
  bench_.expected_steps = std::max(steps.mean_or(32), 2U);

  needs_points_ = bench_.studied || recipe_.restraint != Restraint::kFree || recipe_.base == Strategy::kOvertake;
  with_base([&](auto& base) { base.begin(bench_); });
  if (recipe_.restraint == Restraint::kPause) pause_.begin(bench_);
  if (recipe_.restraint == Restraint::kReadsFrom) trail_ = reads_from_.begin(bench_);
  for (const ActorId actor : scene.runnable) on_ready(scene, actor);
}

void Searcher::on_ready(const Scene& scene, ActorId actor) {
  if (is_exhaustive()) return exhaustive_.on_ready(scene, actor);
  Intent& intent = bench_.intents[actor];
  if (intent.pending && actor != scene.current) return bench_.ranking.restore(actor);
  describe(scene, actor, intent);
  intent.passed_over = intent.slight && !recipe_.switches_anywhere && actor == last_stepper_;
  if (intent.passed_over) return bench_.ranking.restore(actor);
  with_base([&](auto& base) { base.on_ready(bench_, scene, actor); });
  if (recipe_.restraint == Restraint::kPause) pause_.on_ready(bench_, scene, actor);
  if (recipe_.restraint == Restraint::kReadsFrom) reads_from_.on_ready(bench_, scene, actor);
}

void Searcher::describe(const Scene& scene, ActorId actor, Intent& intent) {
  const trace::Op& op = scene.actors[actor].op;
  intent = {.pending = true, .slight = op.minor};
  if (op.minor && op.kind != OpKind::kUnlock) return;
  const bool names_object = op.object != kNone && !is_life_event(op.kind);
  const uint64_t object = names_object ? scene.objects[op.object].key : 0;
  if (names_object) {
    Sharing& sharing = sharing_[op.object];
    if (sharing == Sharing::kUnknown) sharing = Sharing(bench_.knowledge->sharing.get(object));
    if (op.minor && sharing != Sharing::kProbed) return;
    intent.sharing = sharing;
    intent.slight =
        sharing == Sharing::kPrivate && is_plain_access(op.kind) && bench_.knowledge->done >= kTrustPrivacyAfter;
  } else if (op.minor) {
    return;
  }
  if (!needs_points_) return;
  // Without optimisation all of a program's locks are taken at one site, inside std::mutex.
  const uint64_t place = mix(mix(static_cast<uint64_t>(op.kind) + 1, op.site), object);
  intent.point = mix(place, std::min(visits_[place + actor]++, kVisitsToldApart)) | 1;
}

ActorId Searcher::pick(const Scene& scene) {
  if (is_exhaustive()) return exhaustive_.pick(scene);
  if (on_trail()) {
    const ActorId next = (*trail_)[trail_position_];
    if (next < scene.actors.size() && scene.is_runnable(next)) return next;
    trail_ = nullptr;
  }
  const ActorId current = scene.current;
  if (scene.is_runnable(current)) {
    if (bench_.intents[current].passed_over) return current;
    if (++picks_since_step_ > kMostPicksInACrowd && scene.actors.size() > kCrowd) return current;
  }
  return bench_.ranking.first(scene);
}

void Searcher::on_step(const Scene& scene, ActorId actor) {
  if (is_exhaustive()) return exhaustive_.on_step(scene, actor);
  Intent& intent = bench_.intents[actor];
  intent.pending = false;
  last_stepper_ = actor;
  picks_since_step_ = 0;
  ++trail_position_;
  passer_ = bench_.studied || recipe_.switches_anywhere || on_trail() ? kNone : actor;
  if (scene.runnable.size() > 1) {
    ++steps_;
    if (!intent.slight) ++major_steps_;
  }
  interleaving_.on_step(scene, actor);
  if (const trace::Op& op = scene.actors[actor].op; race_finder_.is_on() && op.object != kNone)
    race_finder_.on_touch(scene, actor, op.object, op.access);
  if (bench_.studied) bench_.study.on_step(scene, actor, intent.point);
  if (intent.passed_over) return;
  bench_.ranking.let_go(actor);
  with_base([&](auto& base) { base.on_step(bench_, scene, actor); });
  if (recipe_.restraint == Restraint::kReadsFrom) reads_from_.on_step(bench_, scene, actor);
}

void Searcher::on_touch(const Scene& scene, ObjectId object, trace::Access access) {
  if (is_exhaustive()) return exhaustive_.on_touch(scene, object, access);
  interleaving_.on_touch(object, access);
  if (race_finder_.is_on()) race_finder_.on_touch(scene, scene.current, object, access);
  if (bench_.studied) bench_.study.on_touch(object, access);
}

void Searcher::on_follow(const Scene&, ObjectId object) {
  if (is_exhaustive()) exhaustive_.on_follow(object);
}

void Searcher::on_idle(const Scene& scene) {
  if (is_exhaustive()) exhaustive_.on_idle(scene);
}

void Searcher::on_process_end(const Scene&, trace::ProcessId process, bool cuts_off) {
  if (is_exhaustive()) exhaustive_.on_process_end(process, cuts_off);
}

uint32_t Searcher::choose(const Scene& scene, trace::ChoiceKind kind, uint32_t alternatives) {
  if (is_exhaustive()) return exhaustive_.choose(scene, kind, alternatives);
  const uint32_t value = on_trail() ? (*trail_)[trail_position_] % kTrailValue % alternatives
                                    : chooser_.choose(kind, alternatives, bench_.knowledge->measures, bench_.random);
  ++trail_position_;
  interleaving_.on_choice(value);
  if (bench_.studied) bench_.study.on_choice(value);
  return value;
}

void Searcher::end(const Scene& scene) {
  if (is_exhaustive()) return exhaustive_.end(scene);
  // A schedule may be run again, in another way, on some workers and not on others.
  if (std::exchange(tidings_.last_index, index_) == index_) return;
  if (!midway_) {
    tidings_.measures.steps.add(steps_);
    tidings_.measures.major_steps.add(major_steps_);
    if (trail_ == nullptr) chooser_.end(tidings_.measures);
  }

  const uint32_t begin = tidings_.sightings.size();
  if (tidings_.schedules.full() || tidings_.sightings.capacity() - begin < Tidings::kMostSightingsPerSchedule) return;
  if (const uint64_t hash = interleaving_.hash(); bench_.knowledge->census.would_count(hash)) {
    tidings_.sightings.push_back({.kind = Sighting::Kind::kInterleaving, .id = hash});
  }
  if (bench_.studied) bench_.study.end(scene, *bench_.knowledge, tidings_);
  if (tidings_.sightings.size() > begin) tidings_.schedules.push_back({index_, begin, tidings_.sightings.size()});
}

uint64_t round_end(uint64_t done) {
  if (done == 0) return 1;
  // An even size keeps two workers busy.
  return done + std::min<uint64_t>(done < 1024 ? done / 8 * 2 + 2 : done, kMaxRound);
}

void learn(Knowledge& knowledge, std::span<Searcher* const> workers) {
  FixedVector<Tidings*, kMostWorkers> tidings;
  for (Searcher* worker : workers) {
    if (!tidings.full()) tidings.push_back(&worker->tidings());
  }
  knowledge.absorb(tidings);
}

}  // namespace rankle::search
