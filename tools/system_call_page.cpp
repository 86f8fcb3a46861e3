// Prints docs/system-calls.md.
#include <fmt/ranges.h>

#include <map>
#include <set>
#include <string_view>

#include "os/system_calls.h"

namespace {

using rankle::os::Support;

void print_section(Support support, std::string_view title, std::string_view meaning) {
  std::map<std::string_view, std::set<std::string_view>> names_by_limit;
  for (const auto& call : rankle::os::system_calls()) {
    if (call.support == support) names_by_limit[call.limit].insert(rankle::os::system_call_name(call.number));
  }
  fmt::print("\n## {}\n\n{}\n\n", title, meaning);
  for (const auto& [limit, names] : names_by_limit) {
    fmt::print("- `{}`{}{}\n", fmt::join(names, "`, `"), limit.empty() ? "" : ": ", limit);
  }
}

}  // namespace

int main() {
  fmt::print(
      "# System calls\n\nA call that is not listed here ends the run as inconclusive, and the report names it.\n\n"
      "This page is generated: `build/tests/system_call_page > docs/system-calls.md`.\n");
  print_section(Support::kModelled, "Modelled", "rankle answers these, or makes them at a scheduling point.");
  print_section(Support::kPartly, "Modelled in part", "The rest of each is refused, or named in the report.");
  print_section(Support::kPassed, "Left to the kernel", "These share nothing that a schedule could reorder.");
  print_section(Support::kIgnored, "Accepted and ignored", "The strategy decides who runs, and the disk never fails.");
  print_section(Support::kAbsent, "Absent", "These fail with `ENOSYS`, as in older kernels and in sandboxes.");
}
