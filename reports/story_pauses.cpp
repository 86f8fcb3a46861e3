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

constexpr size_t kMostPauses = 3;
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

}  // namespace

Section pauses_section(const Finding& finding) {
  Section section{"Where actors were paused"};
  const std::vector<Step>& steps = finding.steps;
  size_t pauses = 0;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    if (!step->preempts || step == steps.begin()) continue;
    // With many, none of them explains the finding.
    if (++pauses > kMostPauses) return {};
    const Step& last = *(step - 1);
    const auto next = std::find_if(step, steps.end(), [&](const Step& other) { return other.actor == last.actor; });
    const bool resumed = next != steps.end();
    const Step& shown = resumed ? *next : last;
    section.items.push_back(
        {fmt::format("{}, from step {} {}: {}", actor_name(finding, last.actor), step->index,
                     resumed ? fmt::format("to {}, before", next->index) : "on, after", step_text(shown)),
         &stack_of(finding, shown.stack)});
    add_windows(section, finding, resumed ? next : step - 1);
  }
  return section;
}

}  // namespace rankle::reports
