#include "search/knowledge.h"

#include "search/random.h"

namespace rankle::search {
namespace {

// A lock that is taken at hundreds of points would otherwise fill the list of links with its own.
constexpr uint32_t kMostPartners = 24;

template <class List, class Predicate>
void erase_if(List& list, Predicate predicate) {
  list.resize(std::remove_if(list.begin(), list.end(), predicate) - list.begin());
}

}  // namespace

void Knowledge::absorb(std::span<Tidings* const> workers) {
  sources_.clear();
  for (const Tidings* tidings : workers) {
    if (tidings->last_index != 0) seed_ = tidings->seed;
    done = std::max(done, tidings->last_index);
    measures.steps.add(tidings->measures.steps);
    measures.major_steps.add(tidings->measures.major_steps);
    for (uint32_t kind = 0; kind < kChoiceKinds; ++kind) measures.asked[kind].add(tidings->measures.asked[kind]);
    for (const Tidings::Schedule& schedule : tidings->schedules) {
      if (!sources_.full()) sources_.push_back({tidings, schedule});
    }
  }
  std::sort(sources_.begin(), sources_.end(),
            [](const Source& a, const Source& b) { return a.schedule.index < b.schedule.index; });

  const uint32_t old_points = points.size();
  for (const Source& source : sources_) absorb(*source.tidings, source.schedule);
  plan(old_points);
  distinct = std::min(census.count(), done);
  estimated = census.is_estimate();

  for (Tidings* tidings : workers) {
    tidings->last_index = 0;
    tidings->measures = {};
    tidings->schedules.clear();
    tidings->sightings.clear();
    tidings->trails.clear();
  }
}

void Knowledge::absorb(const Tidings& tidings, const Tidings::Schedule& schedule) {
  uint32_t trail = 0;
  for (uint32_t next = schedule.begin; next < schedule.end; ++next) {
    const Sighting& sighting = tidings.sightings[next];
    switch (sighting.kind) {
      case Sighting::Kind::kInterleaving:
        if (census.add(sighting.id)) last_new_at = schedule.index;
        break;
      case Sighting::Kind::kObject:
        sharing[sighting.id] = std::max(sharing.get(sighting.id), sighting.number);
        break;
      case Sighting::Kind::kPoint:
        if (add_point(sighting, trail) && trail != 0) {
          frontier = trail;
          frontier_at = schedule.index;
        }
        break;
      case Sighting::Kind::kUses:
        uses[sighting.id] = std::max(uses.get(sighting.id), sighting.number);
        break;
      case Sighting::Kind::kSettled:
        settled.add(sighting.id);
        break;
      case Sighting::Kind::kTrail:
        if (trails.full() || settled.get(sighting.id) != 0 || point_numbers.get(sighting.id) != 0) break;
        trails.push_back(tidings.trails[sighting.number]);
        trail = trails.size();
        break;
    }
  }
}

bool Knowledge::add_point(const Sighting& sighting, uint32_t trail) {
  if (const uint32_t number = point_numbers.get(sighting.id); number != 0) {
    if (point(number).visitor != sighting.visitor) points[number - 1].visitor = 0;
  } else if (!points.full()) {
    points.push_back({sighting.id, sighting.object, sighting.visitor, sighting.writes, sighting.opens,
                      last_points.get(sighting.object), trail});
    last_points[sighting.object] = point_numbers[sighting.id] = points.size();
    return true;
  }
  return false;
}

void Knowledge::propose_links(uint32_t number) {
  const Point& fresh = point(number);
  if (fresh.object == 0) return;
  const auto propose = [&](Link link) {
    if (!untried_links.full()) untried_links.push_back(link);
  };
  if (fresh.opens) propose({0, number});
  uint32_t other = number;
  for (uint32_t partners = 0; other != 0 && partners < kMostPartners; ++partners, other = point(other).previous) {
    if (fresh.visitor != 0 && fresh.visitor == point(other).visitor) continue;
    if (point(other).writes) propose({other, number});
    if (fresh.writes && other != number) propose({number, other});
  }
}

void Knowledge::plan(uint32_t old_points) {
  Random random(trace::mix(seed_, done));
  const uint32_t old_untried_points = untried_points.size();
  const uint32_t old_untried_links = untried_links.size();
  for (uint32_t number = old_points + 1; number <= points.size(); ++number) {
    untried_points.push_back(number);
    propose_links(number);
  }
  random.shuffle(std::span(untried_points.begin() + old_untried_points, untried_points.end()));
  random.shuffle(std::span(untried_links.begin() + old_untried_links, untried_links.end()));
  erase_if(untried_points, [&](uint32_t number) { return settled.get(point(number).id) != 0; });
  erase_if(untried_links, [&](Link link) { return settled.get(id_of(link)) != 0; });
}

}  // namespace rankle::search
