// `rankle gate`: runs the checks of a suite file.
#include <fmt/core.h>
#include <fnmatch.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "reports/reports.h"
#include "tools/rankle/commands.h"
#include "tools/rankle/gate_check.h"

namespace rankle::tools {
namespace {

using trace::UsageError;

constexpr const char* kExamples = R"(Examples:
  rankle gate scenarios/gate.toml
  rankle gate --only 'loader-*' --set build=/tmp/build
  rankle gate --shard 2/4 --out shard-2      then: rankle report shard-*)";

struct GateOptions {
  std::string suite = "gate.toml";
  std::string out = "rankle-out";
  std::vector<std::string> only;
  std::vector<std::string> assignments;
  std::string shard = "1/1";
  bool list = false;
};

Variables parse_assignments(const std::vector<std::string>& assignments) {
  Variables variables;
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) throw UsageError(fmt::format("--set {}: write NAME=VALUE", assignment));
    variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return variables;
}

void keep_named(std::vector<Check>& checks, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return;
  const auto matches = [](const std::string& pattern, const Check& check) {
    return fnmatch(pattern.c_str(), check.name.c_str(), 0) == 0;
  };
  for (const std::string& pattern : patterns) {
    if (std::none_of(checks.begin(), checks.end(), [&](const Check& check) { return matches(pattern, check); })) {
      throw UsageError(fmt::format("--only {}: no check has that name; --list shows them", pattern));
    }
  }
  std::erase_if(checks, [&](const Check& check) {
    return std::none_of(patterns.begin(), patterns.end(), [&](auto& pattern) { return matches(pattern, check); });
  });
}

// 0 unless all of `text` is a number.
size_t whole_number(std::string_view text) {
  size_t number = 0;
  return std::from_chars(text.begin(), text.end(), number).ptr == text.end() ? number : 0;
}

// Checks are dealt out whole and in turn, so a check's result does not depend on the number of shards.
void keep_shard(std::vector<Check>& checks, std::string_view shard) {
  const size_t slash = shard.find('/');
  const size_t index = whole_number(shard.substr(0, slash));
  const size_t count = slash == std::string_view::npos ? 0 : whole_number(shard.substr(slash + 1));
  if (index < 1 || index > count) throw UsageError(fmt::format("--shard {}: write I/N with I from 1 to N", shard));
  std::vector<Check> share;
  for (size_t position = 0; position < checks.size(); ++position) {
    if (position % count == index - 1) share.push_back(std::move(checks[position]));
  }
  checks = std::move(share);
}

int run_checks(const std::vector<Check>& checks, const std::string& out) {
  // Written first, so that a gate that is killed leaves no earlier run's pass behind.
  reports::require_own_files(out);
  std::vector<trace::Result> results;
  for (const Check& check : checks) {
    results.push_back(unfinished_check(check, "the gate stopped before this check ended"));
    reports::write_results(results.back(), out + "/" + check.name);
  }
  reports::write_summary(results, out);

  explorer::stop_on_interrupt();
  bool set_up_wrongly = false;
  for (size_t index = 0; index < checks.size() && !explorer::interrupted(); ++index) {
    const Check& check = checks[index];
    const std::string folder = out + "/" + check.name;
    try {
      results[index] = run_check(check, folder);
    } catch (const UsageError& error) {
      fmt::print(stderr, "rankle: {}: {}\n", check.name, error.what());
      results[index] = unfinished_check(check, error.what());
      set_up_wrongly = true;
    }
    reports::write_results(results[index], folder);
  }
  reports::write_summary(results, out);
  fmt::print("{}", reports::render_text(results, reports::wants_color(STDOUT_FILENO)));

  const trace::Verdict verdict = reports::overall_verdict(results);
  return set_up_wrongly && verdict != trace::Verdict::kFail ? 2 : trace::exit_status(verdict);
}

int gate(const GateOptions& options) {
  if (options.out.empty()) throw UsageError("--out needs the name of a folder");
  std::vector<Check> checks = load_suite(options.suite, parse_assignments(options.assignments));
  keep_named(checks, options.only);
  keep_shard(checks, options.shard);
  if (!options.list) return run_checks(checks, options.out);
  for (const Check& check : checks) fmt::print("{}\n", check.name);
  return 0;
}

}  // namespace

void add_gate(CLI::App& app, int& status) {
  const auto options = std::make_shared<GateOptions>();
  CLI::App* command = app.add_subcommand("gate", "Run a suite of checks, each with what it expects");
  command->add_option("suite", options->suite, "The suite file (default gate.toml)")->type_name("SUITE.toml");
  command->add_option("--out", options->out, "Where the results go (default rankle-out)")->type_name("DIR");
  command->add_option("--only", options->only, "Run this check only; may be a pattern, and repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command->add_option("--set", options->assignments, "Replace a value of the suite's [variables]; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  command->add_option("--shard", options->shard, "Run the Ith of N shares of the checks, from 1")->type_name("I/N");
  command->add_flag("--list", options->list, "Check the suite file and print the names of the chosen checks");
  command->footer(kExamples);
  command->callback([options, &status] { status = gate(*options); });
}

}  // namespace rankle::tools
