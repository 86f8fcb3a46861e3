#include "reports/excerpt.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

namespace rankle::reports {
namespace {

using trace::ActorId;
using trace::OpKind;
using trace::Step;

constexpr size_t kMostColumns = 16;
constexpr size_t kMostPreemptions = 6;

template <class T>
void add_once(std::vector<T>& list, const T& value) {
  if (std::find(list.begin(), list.end(), value) == list.end()) list.push_back(value);
}

// Takes up to `room` steps, none like another, so that a polling loop counts once.
class Quota {
 public:
  explicit Quota(size_t room) : room_(room) {}

  bool takes(const Step& step) {
    const auto alike = [&](const Step* other) {
      return other->stack == step.stack && other->call == step.call && other->object == step.object &&
             other->detail == step.detail;
    };
    if (taken_.size() == room_ || std::any_of(taken_.begin(), taken_.end(), alike)) return false;
    taken_.push_back(&step);
    return true;
  }

 private:
  size_t room_;
  std::vector<const Step*> taken_;
};

struct ActorQuotas {
  Quota last{4};
  Quota files{3};
  Quota failed_files{2};
  Quota shared_files{4};
  Quota locks{2};
  Quota gpu_calls{3};

  bool takes(const Step& step, bool shared, bool in_cycle) {
    if (step.call.empty() && step.object.empty()) return false;
    bool taken = last.takes(step);
    if (step.kind == OpKind::kFile) {
      taken |= files.takes(step);
      taken |= !step.detail.empty() && failed_files.takes(step);
      taken |= shared && shared_files.takes(step);
    }
    taken |= in_cycle && step.kind == OpKind::kLock && locks.takes(step);
    taken |= step.kind == OpKind::kGpuCall && gpu_calls.takes(step);
    return taken;
  }
};

// The actors that the finding names come first, then those that ran last.
std::vector<ActorId> choose_columns(const trace::Finding& finding, const std::set<ActorId>& active) {
  std::vector<ActorId> columns;
  const auto add = [&](ActorId actor) {
    if (columns.size() < kMostColumns && active.contains(actor)) add_once(columns, actor);
  };
  if (finding.critical_pair) {
    add(finding.critical_pair->first.actor);
    add(finding.critical_pair->second.actor);
  }
  for (const auto& evidence : finding.evidence) add(evidence.actor);
  for (const auto& wait : finding.waits) add(wait.in_cycle ? wait.actor : trace::kNone);
  for (const auto& stall : finding.stalls) add(stall.actor);
  for (auto step = finding.steps.rbegin(); step != finding.steps.rend(); ++step) add(step->actor);
  std::sort(columns.begin(), columns.end());
  return columns;
}

}  // namespace

std::vector<SharedFile> shared_files(const trace::Finding& finding) {
  std::vector<SharedFile> files;
  std::unordered_map<std::string_view, size_t> places;
  for (auto step = finding.steps.rbegin(); step != finding.steps.rend(); ++step) {
    if (step->kind != OpKind::kFile || step->object.empty()) continue;
    const auto [place, added] = places.try_emplace(step->object, files.size());
    if (added) files.push_back({step->object});
    add_once(files[place->second].actors, step->actor);
    add_once(files[place->second].calls, step->call);
  }
  std::erase_if(files, [](const SharedFile& file) { return file.actors.size() < 2; });
  return files;
}

Excerpt excerpt_of(const trace::Finding& finding) {
  std::set<ActorId> active;
  for (const Step& step : finding.steps) active.insert(step.actor);
  std::set<ActorId> in_cycle;
  for (const auto& wait : finding.waits) in_cycle.insert(wait.in_cycle ? wait.actor : trace::kNone);
  std::set<std::string> shared;
  for (const SharedFile& file : shared_files(finding)) shared.insert(file.path);

  Excerpt excerpt{choose_columns(finding, active)};
  excerpt.actors_left_out = active.size() - excerpt.columns.size();
  std::vector<ActorQuotas> quotas(excerpt.columns.size());
  size_t preemptions = 0;
  bool was_preempted = false;
  for (auto step = finding.steps.rbegin(); step != finding.steps.rend(); ++step) {
    const size_t column =
        std::find(excerpt.columns.begin(), excerpt.columns.end(), step->actor) - excerpt.columns.begin();
    const bool preempts = step->preempts && preemptions++ < kMostPreemptions;
    std::string remark = std::exchange(was_preempted, preempts) ? "preempted after this" : "";
    if (column == excerpt.columns.size()) continue;
    if (const auto& pair = finding.critical_pair) {
      if (step->index == pair->first.index) remark = "critical: this ran first";
      if (step->index == pair->second.index) remark = "critical: this ran second";
    }
    const bool wanted = quotas[column].takes(*step, step->kind == OpKind::kFile && shared.contains(step->object),
                                             in_cycle.contains(step->actor));
    if (wanted || preempts || !remark.empty()) excerpt.rows.push_back({&*step, column, remark});
  }
  std::reverse(excerpt.rows.begin(), excerpt.rows.end());
  return excerpt;
}

}  // namespace rankle::reports
