#include "reports/certainty.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/words.h"

namespace rankle::reports {
namespace {

using trace::Odds;

// The first point from which every run failed, or null.
const Odds* turning_point(const std::vector<Odds>& curve) {
  const auto unsure = std::find_if(curve.rbegin(), curve.rend(), [](const Odds& at) { return at.failures < at.runs; });
  return unsure == curve.rbegin() ? nullptr : &*std::prev(unsure);
}

}  // namespace

Section certainty_section(const trace::Finding& finding) {
  Section section{"When it became certain", Topic::kOdds};
  const std::vector<Odds>& curve = finding.certainty;
  if (curve.empty()) return section;
  section.items.push_back(
      {fmt::format("The schedule was cut at {} and went on at random. From its start, {} of {} failed.",
                   count_of(curve.size(), "point"), curve[0].failures, count_of(curve[0].runs, "run"))});
  const Odds* certain = turning_point(curve);
  if (certain == nullptr || certain == curve.data()) return section;
  const auto step = std::ranges::find(finding.steps, certain->step - 1, &trace::Step::index);
  const bool is_exact = certain[-1].step == certain->step - 1 && step != finding.steps.end();
  section.items.push_back(is_exact
                              ? Item{fmt::format("Every run failed after step {}, by {}: {}", step->index,
                                                 actor_name(finding, step->actor), step_text(*step)),
                                     &stack_of(finding, step->stack)}
                              : Item{fmt::format("Every run failed from step {} on, and not every one from step {}.",
                                                 certain->step, certain[-1].step)});
  return section;
}

std::string certainty_svg(const trace::Finding& finding) {
  constexpr double kLeft = 48, kWidth = 820, kTop = 12, kHeight = 110;
  const std::vector<Odds>& curve = finding.certainty;
  const auto first = static_cast<double>(curve.front().step);
  const double span = std::max(static_cast<double>(curve.back().step) - first, 1.0);
  const auto x = [&](const Odds& at) { return kLeft + kWidth * (static_cast<double>(at.step) - first) / span; };
  const auto y = [&](double share) { return kTop + kHeight * (1 - share); };
  std::string svg =
      R"(<svg class="odds" viewBox="0 0 900 150" role="img" aria-label="Share of runs that fail, by step">)";
  for (const double share : {0.0, 0.5, 1.0}) {
    svg += fmt::format(R"(<path d="M{0} {1}h{2}"/><text x="{3}" y="{4}" text-anchor="end">{5:.0f}%</text>)", kLeft,
                       y(share), kWidth, kLeft - 8, y(share) + 4, 100 * share);
  }
  std::string line, dots;
  for (const Odds& at : curve) {
    const double height = y(static_cast<double>(at.failures) / std::max(at.runs, 1U));
    line += fmt::format("{:.1f},{:.1f} ", x(at), height);
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4"{}><title>Step {}: {} of {} failed</title></circle>)",
                        x(at), height, &at == turning_point(curve) ? R"( class="certain")" : "", at.step, at.failures,
                        count_of(at.runs, "run"));
  }
  for (const Odds* at : {&curve.front(), &curve.back()}) {
    svg += fmt::format(R"(<text x="{:.1f}" y="144" text-anchor="{}">step {}</text>)", x(*at),
                       at == curve.data() ? "start" : "end", at->step);
  }
  return fmt::format(R"({}<polyline points="{}"/>{}</svg>)", svg, line, dots);
}

}  // namespace rankle::reports
