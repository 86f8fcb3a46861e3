// Really runs a build tool, outside rankle's control.
#pragma once

#include "runtime/adapters/tools/command.h"
#include "runtime/adapters/tools/record.h"

namespace rankle::runtime::tools {

struct Job {
  Command command;
  std::string_view input;
  bool one_stream;  // Its standard output and error go to one place, so their order counts.
};

// Returns when the tool has ended, with `record` finished.
void launch(const Job& job, Record& record);

}  // namespace rankle::runtime::tools
