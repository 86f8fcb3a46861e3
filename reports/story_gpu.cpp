// The sections about stalls, and about what each rank issued.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "reports/stacks.h"
#include "reports/story.h"
#include "reports/words.h"
#include "trace/schedule.h"

namespace rankle::reports {
namespace {

using trace::Finding;
using trace::RankOperation;
using trace::Stall;

constexpr size_t kStallsInFull = 3;
constexpr size_t kMostRankedStalls = 20;
constexpr size_t kMostAbsentGroups = 6;
constexpr size_t kMostRankGroups = 6;
constexpr size_t kMostSequences = 10;

std::string place_of(const Finding& finding, trace::StackId stack) {
  const trace::Frame* frame = main_frame(stack_of(finding, stack));
  return frame ? short_place(*frame) : "";
}

// The needless waits of one call in one place.
struct StallSite {
  const Stall* worst = nullptr;
  size_t count = 0;
  double lost = 0;
  bool endless = false;
};

std::vector<StallSite> rank_by_time_lost(const Finding& finding) {
  std::map<std::pair<std::string, std::string>, StallSite> by_place;
  for (const Stall& stall : finding.stalls) {
    StallSite& site = by_place[{stall.call, place_of(finding, stall.stack)}];
    if (!site.worst || std::pair(!stall.ended, stall.waited) > std::pair(!site.worst->ended, site.worst->waited)) {
      site.worst = &stall;
    }
    ++site.count;
    site.lost += static_cast<double>(stall.waited);
    site.endless |= !stall.ended;
  }
  std::vector<StallSite> sites;
  sites.reserve(by_place.size());
  for (const auto& entry : by_place) sites.push_back(entry.second);
  std::stable_sort(sites.begin(), sites.end(), [](const StallSite& a, const StallSite& b) {
    return std::pair(a.endless, a.lost) > std::pair(b.endless, b.lost);
  });
  return sites;
}

std::string time_lost(double waited, bool ended) {
  if (waited >= static_cast<double>(trace::kForever) || (!ended && waited <= 0)) return "for ever";
  return trace::format_duration(static_cast<trace::Nanos>(waited)) + (ended ? "" : " and counting");
}

void add_absent_ranks(Section& section, const Finding& finding, const Stall& stall) {
  std::map<std::pair<std::string, std::string>, std::vector<const trace::AbsentRank*>> alike;
  for (const auto& absent : stall.absent) alike[{absent.doing, place_of(finding, absent.stack)}].push_back(&absent);
  size_t shown = 0;
  std::vector<int32_t> others;
  for (const auto& entry : alike) {
    std::vector<int32_t> ranks;
    ranks.reserve(entry.second.size());
    for (const trace::AbsentRank* absent : entry.second) ranks.push_back(absent->rank);
    if (shown++ >= kMostAbsentGroups) {
      others.insert(others.end(), ranks.begin(), ranks.end());
      continue;
    }
    const trace::AbsentRank& first = *entry.second.front();
    std::string text = "Had not arrived: " + rank_list(ranks);
    if (ranks.size() == 1 && first.actor != trace::kNone) text += " (" + actor_name(finding, first.actor) + ")";
    if (!first.doing.empty()) text += ": " + first.doing;
    section.items.push_back({text, &stack_of(finding, first.stack), true});
  }
  if (!others.empty()) section.items.push_back({"Had not arrived either: " + rank_list(others), nullptr, true});
}

void add_stall(Section& section, const Finding& finding, const Stall& stall) {
  section.items.push_back(
      {fmt::format("{} waited {} in {}, behind a collective that it did not ask for", actor_name(finding, stall.actor),
                   time_lost(static_cast<double>(stall.waited), stall.ended), stall.call),
       &stack_of(finding, stall.stack)});
  section.items.push_back({"The collective: " + stall.collective, &stack_of(finding, stall.collective_stack), true});
  add_absent_ranks(section, finding, stall);
  if (!stall.advice.empty()) section.items.push_back({"Instead: " + stall.advice, nullptr, true});
}

// Ranks that issued the same operations share a column.
struct RankGroup {
  std::vector<int32_t> ranks;
  std::map<uint64_t, const RankOperation*> operations;
};

std::vector<RankGroup> group_ranks(const std::vector<const RankOperation*>& operations, uint64_t first_sequence) {
  std::map<int32_t, std::map<uint64_t, const RankOperation*>> by_rank;
  for (const RankOperation* operation : operations) {
    auto& issued = by_rank[operation->rank];
    if (operation->sequence >= first_sequence) issued[operation->sequence] = operation;
  }
  std::vector<RankGroup> groups;
  std::map<std::string, size_t> places;
  for (const auto& [rank, issued] : by_rank) {
    std::string key;
    for (const auto& [sequence, operation] : issued) key += fmt::format("{} {}\n", sequence, operation->text);
    const size_t place = places.try_emplace(key, groups.size()).first->second;
    if (place == groups.size()) groups.push_back({{}, issued});
    groups[place].ranks.push_back(rank);
  }
  return groups;
}

Section rank_section(const Finding& finding, const std::string& communicator,
                     const std::vector<const RankOperation*>& operations) {
  Section section{"The ranks side by side" + (communicator.empty() ? "" : ": " + communicator)};
  std::set<uint64_t> sequences;
  uint64_t disputed = UINT64_MAX;
  for (const RankOperation* operation : operations) {
    sequences.insert(operation->sequence);
    if (operation->differs) disputed = std::min(disputed, operation->sequence);
  }
  while (sequences.size() > kMostSequences && *sequences.begin() < disputed) sequences.erase(sequences.begin());
  std::vector<RankGroup> groups = group_ranks(operations, *sequences.begin());
  const size_t columns = std::min(groups.size(), kMostRankGroups);

  section.table.push_back({{"operation"}});
  for (size_t i = 0; i < columns; ++i) section.table[0].push_back({rank_list(groups[i].ranks)});
  for (const uint64_t sequence : sequences) {
    auto& row = section.table.emplace_back(1, Cell{std::to_string(sequence)});
    for (size_t i = 0; i < columns; ++i) {
      const auto found = groups[i].operations.find(sequence);
      row.push_back(found == groups[i].operations.end() ? Cell{"-"}
                                                        : Cell{found->second->text, found->second->differs});
    }
  }
  for (const RankGroup& group : groups) {
    const auto found = group.operations.find(disputed);
    if (found == group.operations.end()) continue;
    const trace::Stack& stack = stack_of(finding, found->second->stack);
    const bool has_column = &group < groups.data() + columns;
    if (has_column && stack.empty()) continue;
    section.items.push_back(
        {fmt::format("Operation {} of {}: {}", disputed, rank_list(group.ranks), found->second->text),
         has_column ? &stack : nullptr});
  }
  if (groups.size() > columns) section.items.push_back({"result.json has the operations of every rank."});
  return section;
}

}  // namespace

std::vector<Section> stall_sections(const Finding& finding) {
  const std::vector<StallSite> sites = rank_by_time_lost(finding);
  Section detail{sites.size() > 1 ? "Needless waits" : "The needless wait"};
  for (size_t i = 0; i < std::min(sites.size(), kStallsInFull); ++i) add_stall(detail, finding, *sites[i].worst);
  if (finding.stalls.size() < 2) return {detail};

  Section ranking{"All needless waits, by time lost"};
  ranking.table.push_back({{"lost"}, {"waits"}, {"call"}, {"where"}, {"longest behind"}});
  for (size_t i = 0; i < std::min(sites.size(), kMostRankedStalls); ++i) {
    const StallSite& site = sites[i];
    ranking.table.push_back({{time_lost(site.lost, !site.endless)},
                             {std::to_string(site.count)},
                             {site.worst->call},
                             {place_of(finding, site.worst->stack)},
                             {site.worst->collective}});
  }
  if (sites.size() > kMostRankedStalls) ranking.items.push_back({"result.json has the shorter ones."});
  return {detail, ranking};
}

std::vector<Section> rank_sections(const Finding& finding) {
  std::map<std::string, std::vector<const RankOperation*>> by_communicator;
  for (const RankOperation& operation : finding.rank_operations) {
    by_communicator[operation.communicator].push_back(&operation);
  }
  std::vector<Section> sections;
  sections.reserve(by_communicator.size());
  for (const auto& [name, operations] : by_communicator) sections.push_back(rank_section(finding, name, operations));
  return sections;
}

}  // namespace rankle::reports
