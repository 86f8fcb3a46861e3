// The section that says between which lines each preempted actor stood while others ran.
#include <fmt/core.h>

#include <algorithm>

#include "reports/stacks.h"
#include "reports/story.h"
#include "reports/words.h"

namespace rankle::reports {
namespace {

using trace::Finding;
using trace::Frame;
using trace::Step;
using StepIterator = std::vector<Step>::const_iterator;

constexpr size_t kMostPausesShown = 3;
constexpr size_t kMostPauses = 16;  // With more, none of them explains the finding.
constexpr size_t kMostFunctions = 5;
constexpr ptrdiff_t kStepsSearched = 5000;

// The outermost first.
std::vector<const Frame*> own_frames(const Finding& finding, const Step& step) {
  std::vector<const Frame*> frames;
  const trace::Stack& stack = stack_of(finding, step.stack);
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    if (!frame->library && frame->line > 0) frames.push_back(&*frame);
  }
  return frames;
}

bool same_function(const Frame* a, const Frame* b) { return a->function == b->function && a->file == b->file; }

bool same_line(const Frame* a, const Frame* b) { return a->line == b->line && same_function(a, b); }

std::string line_text(const Frame& frame) {
  const std::string source = source_of(frame);
  return source.empty() ? short_place(frame) : fmt::format("{} `{}`", short_place(frame), source);
}

// A pause deep in a helper is also a pause between two lines of each caller, and the bug may be in any of them.
void add_windows(Section& section, const Finding& finding, StepIterator next) {
  std::vector<const Frame*> now = own_frames(finding, *next);
  size_t shown = 0;
  const auto first = next - std::min(next - finding.steps.begin(), kStepsSearched);
  for (auto step = next; step != first && !now.empty() && shown < kMostFunctions;) {
    if ((--step)->actor != next->actor) continue;
    const std::vector<const Frame*> then = own_frames(finding, *step);
    const auto [here, there] = std::mismatch(now.begin(), now.end(), then.begin(), then.end(), same_line);
    if (here == now.end() || there == then.end() || !same_function(*here, *there)) continue;
    section.items.push_back(
        {fmt::format("In {}: from {} to {}", (*here)->function, line_text(**there), line_text(**here)), nullptr, true});
    ++shown;
    now.erase(here, now.end());
  }
}

struct Pause {
  StepIterator begin;  // The step that preempts.
  StepIterator end;    // The paused actor's next one, or the end of the trace.
};

// The longest ones, in the order in which they began.
std::vector<Pause> pauses_to_show(const std::vector<Step>& steps) {
  std::vector<Pause> pauses;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    if (!step->preempts || step == steps.begin()) continue;
    if (pauses.size() == kMostPauses) return {};
    const auto resumes = [&](const Step& other) { return other.actor == (step - 1)->actor; };
    pauses.push_back({step, std::find_if(step, steps.end(), resumes)});
  }
  const auto is_shorter = [](const Pause& a, const Pause& b) { return a.end - a.begin < b.end - b.begin; };
  while (pauses.size() > kMostPausesShown) pauses.erase(std::min_element(pauses.begin(), pauses.end(), is_shorter));
  return pauses;
}

}  // namespace

Section pauses_section(const Finding& finding) {
  Section section{"Where actors were paused"};
  for (const auto& [begin, end] : pauses_to_show(finding.steps)) {
    const bool resumed = end != finding.steps.end();
    const auto shown = resumed ? end : begin - 1;
    section.items.push_back(
        {fmt::format("{}, from step {} {}: {}", actor_name(finding, shown->actor), begin->index,
                     resumed ? fmt::format("to {}, before", end->index) : "on, after", step_text(*shown)),
         &stack_of(finding, shown->stack)});
    add_windows(section, finding, shown);
  }
  return section;
}

}  // namespace rankle::reports
