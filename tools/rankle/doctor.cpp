// `rankle doctor`: says what works on this machine, and whether a program can be controlled.
#include "tools/rankle/doctor.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "tools/rankle/commands.h"

namespace rankle::tools {
namespace {

constexpr const char* kExamples = R"(A program is run for a few schedules, so it does whatever it usually does.
The exit status is 0 if rankle can work, 2 if not, and 3 if a trial run is inconclusive.

Examples:
  rankle doctor
  rankle doctor -- ./tests --gtest_filter='Cache.*')";

struct DoctorOptions {
  std::vector<std::string> program;
  std::optional<uint32_t> gpus;
};

Health print(const std::vector<Diagnosis>& diagnoses) {
  constexpr const char* kLabels[] = {"ok", "note", "unknown", "problem"};
  Health worst = Health::kOk;
  for (const Diagnosis& diagnosis : diagnoses) {
    fmt::print("{:8} {}: {}\n", kLabels[static_cast<int>(diagnosis.health)], diagnosis.topic, diagnosis.text);
    worst = std::max(worst, diagnosis.health);
  }
  std::fflush(stdout);
  return worst;
}

int doctor(const DoctorOptions& options) {
  explorer::stop_on_interrupt();
  Health worst = print(examine_machine());
  if (!options.program.empty()) worst = std::max(worst, print(examine_program(options.program, options.gpus)));
  return worst == Health::kProblem ? 2 : worst == Health::kUnknown ? 3 : 0;
}

}  // namespace

void add_doctor(CLI::App& app, int& status) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App* command = app.add_subcommand("doctor", "Check this machine, and whether a program can be controlled");
  add_program(*command, options->program);
  command
      ->add_option_function<uint32_t>(
          "--gpus", [options](uint32_t gpus) { options->gpus = gpus; },
          "Virtual GPUs for the program (default 8 if it links CUDA)")
      ->type_name("N");
  command->footer(kExamples);
  command->callback([options, &status] { status = doctor(*options); });
}

}  // namespace rankle::tools
