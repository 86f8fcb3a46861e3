#include "explorer/divergence.h"

#include <fmt/format.h>

#include <set>

#include "explorer/explain.h"

namespace rankle::explorer {
namespace {

constexpr size_t kMostFilesNamed = 8;

using Steps = std::span<const trace::Step>;

std::string describe_first(const trace::Finding& trace, Steps steps) {
  if (steps.empty()) return "the end";
  const trace::Step& step = steps.front();
  return fmt::format("{} in {}{}{}{}{}", trace.actors[step.actor].name, step.call,
                     step.object.empty() ? "" : " " + step.object, step.detail.empty() ? "" : ": ", step.detail,
                     place_of(trace, step.stack));
}

trace::Finding trace_of(const Session& session, const Launch& launch, const trace::Choices& choices,
                        std::set<std::string>& unsteady_files) {
  Worker worker(session, launch);
  const Run run = worker.run_once(world::Mode::kGuide, choices, 1);
  const world::Journal& journal = worker.world().journal();
  for (const world::Note& note : journal.notes()) {
    if (note.kind == world::NoteKind::kUnsteadyInput && unsteady_files.size() < kMostFilesNamed)
      unsteady_files.emplace(journal.text(note.text));
  }
  return run.ending == world::Ending::kRunning ? trace::Finding{} : read_finding(worker, run);
}

uint64_t first_index(const trace::Finding& trace) { return trace.steps.empty() ? 0 : trace.steps.front().index; }

Steps steps_from(const trace::Finding& trace, uint64_t index) {
  const auto earlier = [&](const trace::Step& step) { return step.index < index; };
  return {std::partition_point(trace.steps.begin(), trace.steps.end(), earlier), trace.steps.end()};
}

size_t count_equal(Steps one, Steps other) {
  const auto same = [](const trace::Step& a, const trace::Step& b) {
    return a.index == b.index && a.actor == b.actor && a.kind == b.kind && a.call == b.call && a.detail == b.detail;
  };
  return std::mismatch(one.begin(), one.end(), other.begin(), other.end(), same).first - one.begin();
}

std::string likely_cause(const std::set<std::string>& unsteady_files) {
  if (unsteady_files.empty())
    return "input that rankle does not control, such as rdrand or a file that another program changes";
  return fmt::format("a file that rankle does not put back between schedules: {}", fmt::join(unsteady_files, ", "));
}

}  // namespace

std::string explain_divergence(const Session& session, Launch launch, const trace::Choices& choices) {
  constexpr const char* kLead = "the program does not do the same each time under one schedule";
  // So many equal steps are not by chance.
  constexpr size_t kConvincing = 1000;
  launch.detailed = true;
  for (std::set<std::string> files;;) {
    const trace::Finding one = trace_of(session, launch, choices, files);
    const trace::Finding other = trace_of(session, launch, choices, files);
    const uint64_t start = std::max(first_index(one), first_index(other));
    const size_t equal = count_equal(steps_from(one, start), steps_from(other, start));
    const Steps rest = steps_from(one, start).subspan(equal);
    const Steps other_rest = steps_from(other, start).subspan(equal);
    if (rest.empty() && other_rest.empty())
      return fmt::format("{}; the likely cause is {}", kLead, likely_cause(files));
    // A trace keeps only its last steps. If they have parted before those, both are run again and cut short.
    if (equal < kConvincing && start > 2 * kConvincing && start + 2 * kConvincing < launch.most_steps) {
      launch.most_steps = start + 2 * kConvincing;
      continue;
    }
    return fmt::format("{}: step {} was {} in one run, and {} in the next; the likely cause is {}", kLead,
                       (rest.empty() ? other_rest : rest).front().index, describe_first(one, rest),
                       describe_first(other, other_rest), likely_cause(files));
  }
}

}  // namespace rankle::explorer
