#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "reports/reports.h"
#include "tools/rankle/commands.h"

namespace {

constexpr int kWrongUsage = 2;

int complain(std::string message) {
  std::replace_if(
      message.begin(), message.end(), [](unsigned char c) { return c < ' '; }, ' ');
  std::cerr << "rankle: " << message << '\n';
  return kWrongUsage;
}

// Whoever reads the results after a refusal must not find an earlier run's pass.
int refuse(const CLI::App& app, const std::string& message) {
  for (const CLI::App* command : app.get_subcommands()) {
    const std::string& name = command->get_name();
    if ((name != "run" && name != "replay" && name != "gate") || (name == "gate" && command->count("--list") > 0))
      continue;
    const std::vector<std::string>& given = command->get_option("--out")->results();
    try {
      rankle::reports::withdraw_pass(given.empty() ? "rankle-out" : given.back(),
                                     "the latest run was refused: " + message);
    } catch (const rankle::trace::UsageError& error) {
      complain(error.what());
    }
  }
  return complain(message);
}

// CLI11 never sees these words, since it would split one like "[a,b]".
std::vector<std::string> after_dashes;

}  // namespace

void rankle::tools::add_program(CLI::App& command, std::vector<std::string>& argv) {
  const auto misplaced = [](const std::string& word) {
    throw trace::UsageError("'" + word + "' is not an option; the program and its arguments go after --");
  };
  command.add_option("PROGRAM", "After --: the program and its arguments")->expected(-1)->each(misplaced);
  command.preparse_callback([&argv](size_t) { argv = after_dashes; });
}

int main(int argc, char** argv) {
  namespace tools = rankle::tools;
  // A closed standard descriptor would be given to the next file that is opened.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  CLI::App app("Runs an unmodified program under schedules that it controls, and replays the ones that fail.",
               "rankle");
  app.set_version_flag("--version", "rankle " RANKLE_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Examples:\n"
      "  rankle run -- ./my_test\n"
      "  rankle run --gpus 2 --ranks 2 --fault stuck-collective:nth=2 -- python train.py\n"
      "  rankle replay rankle-out/deadlock-1a2b3c4d.schedule --gdb\n\n"
      "Exit status: 0 nothing found, 1 a finding, 2 wrong usage or set-up, 3 inconclusive.");
  int status = 0;
  for (const auto add : {tools::add_run, tools::add_replay, tools::add_gate, tools::add_report, tools::add_watch,
                         tools::add_doctor, tools::add_probe}) {
    add(app, status);
  }
  char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
  after_dashes.assign(std::min(dashes + 1, argv + argc), argv + argc);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return refuse(app, std::string(error.what()) + " (see `rankle --help`)");
  } catch (const std::exception& error) {
    return refuse(app, error.what());
  }
  return app.get_subcommands().empty()
             ? complain("name a command, such as `rankle run -- PROGRAM` (see `rankle --help`)")
             : status;
}
