// The subcommands of `rankle`. Each adds itself to the command line, and its callback sets the exit status.
#pragma once

#include "explorer/explorer.h"

namespace CLI {
class App;
}

namespace rankle::tools {

void add_run(CLI::App& app, int& status);
void add_replay(CLI::App& app, int& status);
void add_gate(CLI::App& app, int& status);
void add_report(CLI::App& app, int& status);
void add_watch(CLI::App& app, int& status);
void add_doctor(CLI::App& app, int& status);
void add_probe(CLI::App& app, int& status);

// Adds PROGRAM to a subcommand. What follows `--` goes into `argv` as it is, before the callback runs.
void add_program(CLI::App& command, std::vector<std::string>& argv);

// Reads options as `rankle run` takes them, such as {"--gpus", "2"}. Throws trace::UsageError.
void parse_run_options(const std::vector<std::string>& words, const std::string& folder, trace::RunOptions& run,
                       explorer::SearchOptions& search);

}  // namespace rankle::tools
