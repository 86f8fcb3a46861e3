// The program under test: where it is, whether it can be controlled, and the environment that it gets.
#pragma once

#include <map>

#include "trace/schedule.h"

namespace rankle::explorer {

using Environment = std::map<std::string, std::string>;

struct Program {
  trace::Command command;  // With its directory filled in.
  std::string path;
  std::string preload;      // rankle's part of LD_PRELOAD.
  Environment environment;  // But for the scratch folder and the rank.
};

// Throws trace::UsageError if the program is missing or cannot be controlled. `extra` holds NAME=VALUE.
Program prepare_program(const trace::Command& command, const trace::RunOptions& options,
                        const std::vector<std::string>& extra);

}  // namespace rankle::explorer
