// Findings that the user knows of and does not want reported.
#pragma once

#include "trace/finding.h"

namespace rankle::explorer {

// KIND:PATTERN, where KIND is a kind of finding or *.
class Suppression {
 public:
  explicit Suppression(std::string_view text);  // Throws trace::UsageError.

  // Whether the pattern, in which * stands for any text, occurs in the finding's summary, or in the function, file or
  // module of a frame where it happened.
  bool matches(const trace::Finding& finding) const;
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::optional<trace::FindingKind> kind_;
  std::string pattern_;
};

// One on each line. Empty lines and those that start with # are skipped.
std::vector<Suppression> load_suppressions(const std::string& path);

}  // namespace rankle::explorer
