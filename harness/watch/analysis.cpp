#include "watch/analysis.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/stacks.h"
#include "reports/words.h"
#include "trace/schedule.h"
#include "watch/finding_builder.h"
#include "watch/reproduce.h"

namespace rankle::watch {
namespace {

using reports::count_of;
using reports::rank_list;
using trace::FindingKind;

constexpr size_t kMostStalls = 4096;
constexpr size_t kMostNotes = 8;
constexpr Time kSilence = 30 * trace::kSecond;

std::vector<int32_t> ranks_without_file(const Communicator& communicator) {
  std::vector<int32_t> missing;
  for (int32_t rank = 0; rank < communicator.size; ++rank) {
    if (!communicator.peer(rank)) missing.push_back(rank);
  }
  return missing;
}

class Analysis {
 public:
  Analysis(const Job& job, const Resolver& resolve, Time patience)
      : job_(job),
        matching_(job),
        delays_(explain_waits(job, matching_)),
        builder_(matching_, resolve),
        patience_(patience) {}

  trace::Result run() {
    result_.watched = true;
    result_.notes = job_.notes;
    for (const Process& process : job_.processes) result_.session = std::max(result_.session, process.session);
    note_missing_files();
    note_processes();
    const bool found = find_cause();
    for (const Delay& delay : delays_) {
      if (delay.needless && builder_.finding().stalls.size() < kMostStalls && (delay.wait->ended || overdue(delay))) {
        builder_.add_stall(delay);
      }
      if (found && !delay.wait->ended && overdue(delay)) builder_.add_wait(delay);
    }
    if (found) {
      builder_.add_steps();
      builder_.finding().replay_command = command_to_reproduce(job_, matching_, culprit_);
      result_.verdict = trace::Verdict::kFail;
      result_.findings.push_back(std::move(builder_.finding()));
      return result_;
    }
    note_other_waits();
    if (!builder_.finding().stalls.empty()) result_.short_stalls = std::move(builder_.finding());
    if (incomplete_ || job_.unusable_files > 0) {
      result_.reason = "nothing found in the files that could be read, but some ranks' are missing";
    } else if (std::ranges::any_of(job_.processes, &Process::overflowed)) {
      result_.reason = "nothing found in the calls that were recorded, but some were not";
    } else if (!delays_.empty() && delays_.back().wait->inferred) {
      result_.reason = fmt::format("{} has finished on some ranks, and not on rank {}", describe(delays_.back().behind),
                                   delays_.back().behind.peer->rank);
    }
    if (!result_.reason.empty()) result_.verdict = trace::Verdict::kInconclusive;
    return result_;
  }

 private:
  bool overdue(const Delay& delay) const {
    const Time limit = delay.process->stall_limit;
    return delay.wait->inferred || delay.lost >= (delay.wait->ended ? limit : std::min(limit, patience_));
  }

  // Those that a stuck operation explains come first.
  const Delay* longest(bool ended, bool needless) const {
    const Delay* found = nullptr;
    for (const Delay& delay : delays_) {
      if (!delay.behind || delay.wait->ended != ended || delay.needless != needless || !overdue(delay)) continue;
      if (matching_.node(delay.behind).stuck) return &delay;
      if (delay.wait->inferred && matching_.node(delay.behind).seen_finished) continue;
      if (!found || (delay.wait->inferred && delay.behind.operation->time < found->behind.operation->time))
        found = &delay;
    }
    return found;
  }

  bool find_cause() {
    if (const Node* mismatch = matching_.first_mismatch()) {
      report_mismatch(*mismatch);
      return true;
    }
    const Delay* delay = longest(false, true);
    if (!delay) delay = longest(false, false);
    if (!delay) delay = longest(true, true);
    if (delay) report_delay(*delay);
    return delay != nullptr;
  }

  void report_mismatch(const Node& node) {
    builder_.add_rank_table(node.first);
    std::map<std::string, std::vector<int32_t>> by_form;
    for (const Part part : matching_.parts(node.first)) by_form[part.operation->form->text].push_back(part.peer->rank);
    std::vector<std::pair<std::string, std::vector<int32_t>>> sides(by_form.begin(), by_form.end());
    std::stable_sort(sides.begin(), sides.end(), [](auto& a, auto& b) { return a.second.size() < b.second.size(); });
    const Operation& operation = *node.first.operation;
    builder_.finding().kind = FindingKind::kCollectiveMismatch;
    builder_.finding().summary =
        fmt::format("{} issued {} as operation {} of {}, but {} issued {}", rank_list(sides.front().second),
                    sides.front().first, operation.role == Role::kCollective ? operation.sequence : operation.number,
                    node.first.peer->communicator->name, rank_list(sides.back().second), sides.back().first);
  }

  void report_delay(const Delay& delay) {
    trace::Finding& finding = builder_.finding();
    const trace::ActorId actor = builder_.thread_of(delay);
    finding.kind = delay.needless ? FindingKind::kSyncStall : FindingKind::kDeadlock;
    if (delay.needless) culprit_ = {delay.behind};
    const std::string why = delay.wait->ended ? "" : explain(delay);
    if (delay.wait->inferred) {
      finding.summary = fmt::format("{} cannot finish{}", describe(delay.behind), why);
      finding.notes.emplace_back("Dumps that were taken at different moments of a healthy job look the same.");
      return;
    }
    finding.summary = fmt::format("{} {} {} in {} {} {}{}", reports::actor_name(finding, actor),
                                  delay.wait->ended ? "waited" : "has waited", trace::format_duration(delay.lost),
                                  delay.wait->call, delay.needless ? "behind" : "for", describe(delay.behind), why);
    if (!delay.needless) finding.notes.emplace_back("The wait is by name: the thread asked for this operation.");
  }

  // Adds the evidence for why the operation does not finish, and returns the end of the summary.
  std::string explain(const Delay& delay) {
    // The ranks of a split are not known until it returns.
    if (delay.behind.operation->role == Role::kInit && delay.behind.peer->communicator->size == 0) return "";
    if (!matching_.node(delay.behind).stuck) return explain_issued(delay);
    const Matching::Cause cause = matching_.cause(delay.behind);
    if (!cause.cycle.empty()) {
      builder_.add_cycle(cause.cycle);
      std::set<int32_t> ranks;
      for (const auto& edge : cause.cycle) ranks.insert(edge.first.peer->rank);
      const bool transfers =
          std::ranges::all_of(cause.cycle, [](auto& edge) { return edge.first.operation->peer >= 0; });
      return fmt::format("; {} queued their {} in opposite orders", rank_list({ranks.begin(), ranks.end()}),
                         transfers ? "sends and receives" : "communicators' operations");
    }
    const bool same = &matching_.node(cause.part) == &matching_.node(delay.behind);
    const std::string what = same ? "it" : describe(cause.part) + ", which comes first";
    if (cause.part.operation->role == Role::kInit) {
      return fmt::format("; there is no sign of {} in {}",
                         rank_list(ranks_without_file(*cause.part.peer->communicator)), what);
    }
    if (!delay.needless || !same) builder_.add_absent_ranks(cause.part);
    const std::vector<int32_t> absent = builder_.add_rank_table(cause.part);
    return fmt::format("; {} {} not issued {}{}", rank_list(absent), absent.size() == 1 ? "has" : "have", what,
                       delay.wait->inferred ? follow_absent(cause.part) : "");
  }

  // An absent rank may itself be waiting for another.
  std::string follow_absent(Part part) const {
    std::string text;
    std::set<const Process*> seen{part.peer->process};
    for (std::vector<const Peer*> absent = matching_.absent(part); !absent.empty() && seen.size() < kMostNotes;) {
      const Peer& peer = *absent.front();
      const auto waiting = std::ranges::find_if(delays_, [&](const Delay& delay) {
        return delay.process == peer.process && delay.behind && matching_.node(delay.behind).stuck;
      });
      if (!seen.insert(peer.process).second || waiting == delays_.end()) break;
      part = matching_.cause(waiting->behind).part;
      absent = matching_.absent(part);
      if (absent.empty()) break;
      text += fmt::format("; rank {} waits for rank {} in {}", peer.rank, absent.front()->rank, describe(part));
    }
    return text;
  }

  // No rank with a file holds the operation up.
  std::string explain_issued(const Delay& delay) {
    uint64_t surplus = 0;
    std::vector<int32_t> ranks;
    for (const Part part : matching_.parts(delay.behind)) {
      surplus += part.operation->form->surplus;
      if (part.operation->form->surplus != 0) ranks.push_back(part.peer->rank);
    }
    const Communicator& communicator = *delay.behind.peer->communicator;
    std::vector<int32_t> missing = ranks_without_file(communicator);
    if (const auto group = job_.groups.find(delay.behind.peer->member->communicator); group != job_.groups.end()) {
      missing = missing_ranks_;
      const std::vector<int32_t>& members = group->second.ranks;
      if (!members.empty())
        std::erase_if(missing, [&](int32_t rank) { return std::ranges::count(members, rank) == 0; });
    }
    if (missing.empty() && surplus != 0) {
      builder_.add_rank_table(delay.behind);
      return fmt::format("; the ranks' splits disagree by {}, and what is sent and expected differs on {}",
                         count_of(std::min(surplus, -surplus), "element"), rank_list(ranks));
    }
    culprit_ = {delay.behind, missing.empty() || delay.needless ? -1 : missing.front()};
    builder_.finding().notes.emplace_back(
        delay.wait->inferred ? "A long kernel before it, or a broken network, would look the same."
                             : "The watcher does not query the GPU. It names the first operation that the program has "
                               "not seen finish; a later one, a long kernel or a broken network would look the same.");
    if (missing.empty()) return "; every rank has issued it";
    return fmt::format("; every rank with a file has issued it, and there is none from {}", rank_list(missing));
  }

  void note_missing_files() {
    std::vector<bool> present;
    for (const Process& process : job_.processes) {
      if (process.rank < 0) continue;
      present.resize(
          std::max<size_t>({present.size(), static_cast<size_t>(process.world_size), process.rank + size_t{1}}));
      present[process.rank] = true;
    }
    std::vector<int32_t>& missing = missing_ranks_;
    for (size_t rank = 0; rank < present.size(); ++rank) {
      if (!present[rank]) missing.push_back(rank);
    }
    if (!missing.empty()) result_.notes.push_back(fmt::format("There is no usable file from {}.", rank_list(missing)));
    incomplete_ = !missing.empty();
    size_t noted = 0;
    for (const auto& entry : matching_.communicators()) {
      const Communicator& communicator = entry.second;
      if (!missing.empty() || std::ssize(communicator.peers) >= communicator.size || ++noted > kMostNotes) continue;
      result_.notes.push_back(
          fmt::format("No file has {} of {}.", rank_list(ranks_without_file(communicator)), communicator.name));
      incomplete_ = true;
    }
  }

  void note_processes() {
    Time latest = 0;
    std::set<std::string> hosts;
    for (const Process& process : job_.processes) {
      latest = std::max(latest, process.last_seen);
      hosts.insert(process.host);
    }
    std::vector<int32_t> silent;
    std::vector<int32_t> overflowed;
    for (const Process& process : job_.processes) {
      if (process.pid != 0 && !process.exited && latest - process.last_seen > kSilence)
        silent.push_back(std::max(process.rank, 0));
      if (process.overflowed) overflowed.push_back(std::max(process.rank, 0));
    }
    const std::string where = hosts.contains("") || hosts.empty() ? "" : " from " + count_of(hosts.size(), "host");
    result_.notes.insert(result_.notes.begin(),
                         fmt::format("Read {}{}.", count_of(job_.processes.size(), "file"), where));
    if (!silent.empty())
      result_.notes.push_back("Killed or stopped well before the others: " + rank_list(silent) + ".");
    if (!overflowed.empty()) {
      result_.notes.push_back("Some calls of " + rank_list(overflowed) +
                              " were not recorded: they did not fit its file, or went to a static CUDA runtime or NCCL "
                              "that is not watched.");
    }
  }

  void note_other_waits() {
    size_t noted = 0;
    for (const Delay& delay : delays_) {
      if (delay.wait->ended || delay.lost == 0 || ++noted > kMostNotes) continue;
      builder_.add_wait(delay);
      const trace::Finding& finding = builder_.finding();
      const trace::Frame* frame = reports::main_frame(reports::stack_of(finding, finding.waits.back().stack));
      result_.notes.push_back(fmt::format(
          "{} has waited {} in {}{}, behind {}.", reports::actor_name(finding, finding.waits.back().actor),
          trace::format_duration(delay.lost), delay.wait->call, frame ? " (" + reports::frame_text(*frame) + ")" : "",
          delay.behind ? describe(delay.behind) : "no collective"));
    }
  }

  const Job& job_;
  const Matching matching_;
  const std::vector<Delay> delays_;
  FindingBuilder builder_;
  Time patience_;
  trace::Result result_;
  Culprit culprit_;
  std::vector<int32_t> missing_ranks_;
  bool incomplete_ = false;
};

}  // namespace

trace::Result analyse(const Job& job, const Resolver& resolve, Time patience) {
  std::map<std::pair<std::string, uint64_t>, trace::Stack> known;
  const Resolver remembering = [&](const std::string& module, uint64_t address) {
    const auto [frames, added] = known.try_emplace({module, address});
    if (added) frames->second = resolve(module, address);
    return frames->second;
  };
  return Analysis(job, remembering, patience).run();
}

}  // namespace rankle::watch
