// What the explorer does for programs that are built with a sanitizer.
#pragma once

#include "explorer/program.h"
#include "explorer/symbolizer.h"
#include "explorer/system.h"

namespace rankle::explorer {

// Adds the options that a controlled run needs, after the user's own.
void set_sanitizer_options(Environment& environment);

// Answers the sanitizers' questions about addresses; see runtime/adapters/sanitizers/symbols.cpp. It runs in the
// keeper.
class SymbolService {
 public:
  explicit SymbolService(const std::string& socket_prefix);
  int fd() const { return listener_.get(); }
  void answer_one();

 private:
  std::string answer(std::string_view request);

  Fd listener_;
  Symbolizer symbolizer_;
};

// One line with both accesses.
std::string summarize_race(const trace::Finding& finding);

}  // namespace rankle::explorer
