// The JSON from which the HTML report's scripts draw. Each adds the stacks that it refers to to `stacks`.
#pragma once

#include <map>
#include <set>
#include <string>

#include "reports/excerpt.h"

namespace rankle::reports {

// Stacks that look the same are on the page once.
class PageStacks {
 public:
  explicit PageStacks(const trace::Finding* finding) : finding_(finding) {}

  // Returns the id that stands for this stack on the page.
  trace::StackId add(trace::StackId stack);
  const std::set<trace::StackId>& ids() const { return ids_; }

 private:
  const trace::Finding* finding_;
  std::map<trace::StackId, trace::StackId> by_id_;
  std::map<std::string, trace::StackId> by_look_;
  std::set<trace::StackId> ids_;
};

std::string timeline_data(const trace::Finding& finding, const Excerpt& excerpt, PageStacks& stacks);

// Empty if nobody waits for anybody.
std::string graph_data(const trace::Finding& finding, PageStacks& stacks);

}  // namespace rankle::reports
