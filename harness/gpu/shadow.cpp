#include "gpu/shadow.h"

#include <algorithm>

namespace rankle::gpu {

std::optional<Shadow::Visit> Shadow::find_conflict(Range range, Use use, const Clock& clock, uint32_t slot) const {
  for (const Track& track : tracks_) {
    const bool compatible = track.use == use && use != Use::kWrite;
    if (compatible || track.latest.slot == slot || clock.covers(track.latest)) continue;
    for (auto entry = track.visits.upper_bound(range.begin);
         entry != track.visits.end() && entry->second.range.begin < range.end; ++entry) {
      if (clock.covers(entry->second.epoch)) continue;
      Visit conflict = entry->second;
      conflict.range = {std::max(range.begin, conflict.range.begin), std::min(range.end, conflict.range.end)};
      return conflict;
    }
  }
  return std::nullopt;
}

void Shadow::for_each(Range range, const std::function<void(const Visit&)>& take) const {
  for (const Track& track : tracks_) {
    for (auto entry = track.visits.upper_bound(range.begin);
         entry != track.visits.end() && entry->second.range.begin < range.end; ++entry) {
      Visit visit = entry->second;
      visit.range = {std::max(range.begin, visit.range.begin), std::min(range.end, visit.range.end)};
      take(visit);
    }
  }
}

void Shadow::record(const Visit& visit) {
  const auto is_its_track = [&](const Track& t) { return t.use == visit.use && t.latest.slot == visit.epoch.slot; };
  auto track = std::find_if(tracks_.begin(), tracks_.end(), is_its_track);
  if (track == tracks_.end()) track = tracks_.insert(track, Track{visit.use, {}, Visits(tracks_.get_allocator())});
  track->latest = {visit.epoch.slot, std::max(track->latest.sequence, visit.epoch.sequence)};

  auto& visits = track->visits;
  auto entry = visits.upper_bound(visit.range.begin);
  if (entry != visits.end() && entry->second.range == visit.range) {
    entry->second = visit;
    return;
  }
  if (entry != visits.end() && entry->second.range.begin < visit.range.begin) {
    visits.emplace_hint(entry, visit.range.begin, entry->second)->second.range.end = visit.range.begin;
  }
  while (entry != visits.end() && entry->first <= visit.range.end) entry = visits.erase(entry);
  if (entry != visits.end()) entry->second.range.begin = std::max(entry->second.range.begin, visit.range.end);
  visits.emplace_hint(entry, visit.range.end, visit);
}

}  // namespace rankle::gpu
