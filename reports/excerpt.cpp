#include "reports/excerpt.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "reports/stacks.h"
#include "reports/words.h"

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

// How many steps of each sort an actor's column shows.
struct ActorQuotas {
  Quota last;
  Quota files;
  Quota failed_files;
  Quota shared_files;
  Quota locks;
  Quota gpu_calls;
  Quota processes{2};

  bool takes(const Step& step, bool shared) {
    const bool says_nothing = step.kind == OpKind::kStart || step.kind == OpKind::kResume || step.call.empty();
    if (says_nothing && step.object.empty() && step.detail.empty()) return false;
    bool taken = last.takes(step);
    if (step.kind == OpKind::kFile) {
      taken |= files.takes(step);
      taken |= !step.detail.empty() && failed_files.takes(step);
      taken |= shared && shared_files.takes(step);
    }
    taken |= step.kind == OpKind::kLock && locks.takes(step);
    taken |= step.kind == OpKind::kGpuCall && gpu_calls.takes(step);
    taken |= step.kind == OpKind::kProcess && processes.takes(step);
    return taken;
  }
};

// The actors that the finding is about, the most important first.
std::vector<ActorId> named_actors(const trace::Finding& finding) {
  std::vector<ActorId> named;
  const auto add = [&](ActorId actor) {
    if (actor != trace::kNone && named.size() < kMostColumns) add_once(named, actor);
  };
  if (finding.critical_pair) {
    add(finding.critical_pair->first.actor);
    add(finding.critical_pair->second.actor);
  }
  for (const auto& evidence : finding.evidence) add(evidence.actor);
  for (const auto& wait : finding.waits) add(wait.in_cycle ? wait.actor : trace::kNone);
  for (const auto& stall : finding.stalls) {
    add(stall.actor);
    for (const auto& absent : stall.absent) add(absent.actor);
  }
  return named;
}

// Where streams and collectives are the cause, files are not, and the other actors get their last step alone.
ActorQuotas quotas_for(const trace::Finding& finding, ActorId actor, const std::vector<ActorId>& named) {
  using trace::FindingKind;
  const bool about_gpus = finding.kind == FindingKind::kSyncStall || finding.kind == FindingKind::kStreamRace ||
                          finding.kind == FindingKind::kCollectiveMismatch;
  const bool central = named.empty() || finding.kind == FindingKind::kFailure ||
                       std::find(named.begin(), named.end(), actor) != named.end();
  const size_t files = about_gpus ? 0 : 1;
  const size_t locks = finding.kind == FindingKind::kDeadlock || finding.kind == FindingKind::kSyncStall ? 2 : 0;
  return {Quota(central      ? 4
                : about_gpus ? 1
                             : 2),
          Quota(3 * files),
          Quota(2 * files),
          Quota(4 * files),
          Quota(central ? locks : 0),
          Quota(central ? 3 : 0)};
}

// After the named actors come those that ran last.
std::vector<ActorId> choose_columns(const trace::Finding& finding, std::vector<ActorId> columns,
                                    const std::set<ActorId>& active) {
  std::erase_if(columns, [&](ActorId actor) { return !active.contains(actor); });
  for (auto step = finding.steps.rbegin(); step != finding.steps.rend() && columns.size() < kMostColumns; ++step) {
    add_once(columns, step->actor);
  }
  std::sort(columns.begin(), columns.end());
  return columns;
}

// The detail of a call that failed is the name of its errno.
bool failed(const Step& step) {
  return step.detail.size() > 1 && step.detail[0] == 'E' && step.detail[1] >= 'A' && step.detail[1] <= 'Z';
}

// One line of the program often opens, reads and maps a file: the first step stands for all.
bool continues(const trace::Finding& finding, const Step& step) {
  if (step.kind != OpKind::kFile || failed(step) || &step == finding.steps.data()) return false;
  const Step& before = *(&step - 1);
  const trace::Frame* here = main_frame(stack_of(finding, step.stack));
  const trace::Frame* there = main_frame(stack_of(finding, before.stack));
  return before.actor == step.actor && before.object == step.object && here && there && here->line > 0 &&
         here->line == there->line && here->file == there->file;
}

// For an actor's last step.
std::string_view last_remark(const trace::Finding& finding, const Step& step) {
  const auto is_it = [&](const auto& other) { return other.actor == step.actor && other.call == step.call; };
  if (std::any_of(finding.stalls.begin(), finding.stalls.end(), is_it)) return "the needless wait";
  const bool stream = step.actor < finding.actors.size() && finding.actors[step.actor].stream;
  return stream && std::any_of(finding.waits.begin(), finding.waits.end(), is_it) ? "does not finish" : "";
}

bool names_path(std::string_view text, const std::string& path) {
  const size_t at = path.empty() ? std::string_view::npos : text.rfind(path);
  return at != std::string_view::npos &&
         text.substr(at + path.size(), 1).find_first_not_of(":,'\") ") == std::string_view::npos;
}

}  // namespace

FileTrouble file_trouble(const trace::Finding& finding) {
  const auto& steps = finding.steps;
  // Of several actors that fail alike, a program mostly reports the first.
  auto last = steps.rend();
  std::set<ActorId> seen;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (step->kind != OpKind::kFile || !names_path(finding.summary, step->object)) continue;
    if (failed(*step) && (last == steps.rend() || !seen.contains(step->actor))) last = step;
    seen.insert(step->actor);
  }
  if (last == steps.rend()) return {};
  const auto build = std::find_if(last.base(), steps.end(), [&](const Step& step) {
    return step.kind == OpKind::kTool && names_path(step.detail, last->object);
  });
  if (build != steps.end()) return {&*last, &*build};
  const auto by_another = [&](const Step& step) {
    return step.kind == OpKind::kFile && step.actor != last->actor && !failed(step) && step.object == last->object;
  };
  if (const auto next = std::find_if(last.base(), steps.end(), by_another); next != steps.end())
    return {&*last, &*next};
  const auto before = std::find_if(last, steps.rend(), by_another);
  return {&*last, before == steps.rend() ? nullptr : &*before};
}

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
  std::set<std::string> shared;
  for (const SharedFile& file : shared_files(finding)) shared.insert(file.path);

  const std::vector<ActorId> named = named_actors(finding);
  Excerpt excerpt{choose_columns(finding, named, active)};
  excerpt.actors_left_out = active.size() - excerpt.columns.size();
  std::vector<ActorQuotas> quotas;
  quotas.reserve(excerpt.columns.size());
  for (const ActorId actor : excerpt.columns) quotas.push_back(quotas_for(finding, actor, named));
  const FileTrouble trouble = file_trouble(finding);
  std::set<ActorId> seen;
  size_t preemptions = 0;
  bool was_preempted = false;
  for (auto step = finding.steps.rbegin(); step != finding.steps.rend(); ++step) {
    const size_t column =
        std::find(excerpt.columns.begin(), excerpt.columns.end(), step->actor) - excerpt.columns.begin();
    const bool preempts = step->preempts && preemptions++ < kMostPreemptions;
    std::string remark = std::exchange(was_preempted, preempts) ? "preempted after this" : "";
    if (column == excerpt.columns.size()) continue;
    if (!step->call.empty() && seen.insert(step->actor).second && remark.empty()) remark = last_remark(finding, *step);
    if (&*step == trouble.failed) remark = "the error names this file";
    if (&*step == trouble.other) remark = "the same file";
    if (const auto& pair = finding.critical_pair) {
      if (step->index == pair->first.index) remark = "critical: this ran first";
      if (step->index == pair->second.index) remark = "critical: this ran second";
    }
    const bool wanted = !continues(finding, *step) &&
                        quotas[column].takes(*step, step->kind == OpKind::kFile && shared.contains(step->object));
    if (wanted || preempts || !remark.empty()) excerpt.rows.push_back({&*step, column, remark});
  }
  std::reverse(excerpt.rows.begin(), excerpt.rows.end());
  return excerpt;
}

}  // namespace rankle::reports
