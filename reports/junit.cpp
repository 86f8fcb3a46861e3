// JUnit XML, as CI servers read it: a test case for each result.
#include <fmt/core.h>

#include "reports/escape.h"
#include "reports/formats.h"
#include "reports/reports.h"
#include "reports/story.h"

namespace rankle::reports {

std::string render_junit(const Results& results) {
  std::string cases;
  size_t failures = 0;
  size_t errors = 0;
  double seconds = 0;
  for (const trace::Result& result : results) {
    seconds += result.seconds;
    const std::string report = markup_block(render_text(result, false, Length::kFull));
    cases += fmt::format(R"(    <testcase classname="rankle" name="{}" time="{:.3f}">)", markup_line(title_of(result)),
                         result.seconds);
    if (trace::succeeded(result)) {
      cases += fmt::format("<system-out>{}</system-out>", report);
    } else {
      const bool unsure = result.verdict == trace::Verdict::kInconclusive;
      ++(unsure ? errors : failures);
      cases += fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)", unsure ? "error" : "failure",
                           result.findings.empty() ? name_of(result.verdict) : name_of(result.findings.front().kind),
                           markup_line(outcome_of(result)), report);
    }
    cases += "</testcase>\n";
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="{0}" failures="{1}" errors="{2}" time="{3:.3f}">
  <testsuite name="rankle" tests="{0}" failures="{1}" errors="{2}" skipped="0" time="{3:.3f}">
{4}  </testsuite>
</testsuites>
)",
                     results.size(), failures, errors, seconds, cases);
}

}  // namespace rankle::reports
