// `rankle run` and `rankle replay`.
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <filesystem>
#include <iostream>

#include "explorer/system.h"
#include "reports/progress.h"
#include "reports/reports.h"
#include "tools/rankle/commands.h"

namespace rankle::tools {
namespace {

using Words = std::vector<std::string>;

// CLI11 would read "-1" as a huge unsigned number, and "010" as octal.
template <class Number>
Number parse_number(const std::string& name, const std::string& text, Number least, Number most) {
  Number number{};
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size() || number < least || number > most) {
    throw trace::UsageError(name + " must be a whole number from " + std::to_string(least) + " to " +
                            std::to_string(most) + ", not '" + text + "'");
  }
  return number;
}

void add_text(CLI::App& app, const std::string& name, const char* type, const std::string& help,
              const std::function<void(const std::string&)>& set) {
  app.add_option_function<std::string>(name, set, help)
      ->type_name(type)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

template <class Number, class Target>
void add_number(CLI::App& app, const std::string& name, Target& target, Number least, Number most,
                const std::string& help) {
  add_text(app, name, "N", help,
           [=, &target](const std::string& text) { target = parse_number(name, text, least, most); });
}

void add_time(CLI::App& app, const std::string& name, trace::Nanos& target, const std::string& help) {
  add_text(app, name, "TIME", help, [=, &target](const std::string& text) {
    try {
      target = trace::parse_duration(text);
    } catch (const trace::UsageError& error) {
      throw trace::UsageError(name + ": " + error.what());
    }
  });
}

void add_each(CLI::App& app, const std::string& name, const char* type, const std::string& help,
              const std::function<void(const std::string&)>& add) {
  const auto add_all = [add](const Words& words) { std::for_each(words.begin(), words.end(), add); };
  app.add_option_function<Words>(name, add_all, help)->type_name(type)->allow_extra_args(false);
}

void add_list(CLI::App& app, const std::string& name, const char* type, Words& target, const std::string& help) {
  add_each(app, name, type, help, [&target](const std::string& word) { target.push_back(word); });
}

std::string strategy_names() { return fmt::format("{}", fmt::join(search::kStrategyNames, ", ")); }

search::Strategy parse_strategy(const std::string& name) {
  for (const std::string_view& known : search::kStrategyNames) {
    if (known == name) return static_cast<search::Strategy>(&known - search::kStrategyNames);
  }
  throw trace::UsageError("--strategy must be one of " + strategy_names() + ", not '" + name + "'");
}

// Files are looked for in `folder`.
void add_run_options(CLI::App& app, const std::filesystem::path& folder, trace::RunOptions& run,
                     explorer::SearchOptions& search) {
  constexpr uint64_t kHuge = uint64_t{1} << 48;
  add_number<uint64_t>(app, "--schedules", search.schedules, 1, kHuge, "Most schedules to try (1000)");
  add_time(app, "--time-limit", search.time_limit, "Wall-clock budget, such as 90s, 5m or 1h");
  add_number<uint64_t>(app, "--seed", run.seed, 0, UINT64_MAX, "The same seed gives the same schedules (0)");
  add_text(app, "--strategy", "NAME", "One of " + strategy_names() + " (portfolio)",
           [&](const std::string& name) { search.strategy = parse_strategy(name); });
  add_number<uint32_t>(app, "--preemption-bound", search.preemption_bound, 0, 1000,
                       "Most preemptions in an exhaustive search");
  add_number<uint32_t>(app, "--jobs", search.jobs, 1, 512, "Schedules run side by side (the usable cores)");
  add_number<uint32_t>(app, "--gpus", run.gpus, 0, 4096, "Virtual GPUs (0)");
  add_number<uint32_t>(app, "--ranks", run.ranks, 1, 1024, "Copies of the program, with torchrun's variables set (1)");
  add_number<uint32_t>(app, "--cpus", run.cpus, 1, 1024, "Processors that the program sees (4)");
  add_list(app, "--fault", "SPEC", run.faults,
           "Repeatable: kill:rank=R, stuck-collective:nth=N, slow-rank:rank=R, nccl-error, failed-allocation");
  add_time(app, "--stall-limit", run.stall_limit, "Virtual time beyond which a needless wait is a finding (1s)");
  add_time(app, "--max-delay", run.max_delay, "Virtual time for which one schedule may hold threads up (200ms)");
  add_number<uint64_t>(app, "--max-steps", run.max_steps, 1, 4'000'000'000, "Most steps in one schedule (50000000)");
  app.add_flag("--keep-going", search.keep_going, "Go on after a finding, and keep each distinct one");
  add_each(app, "--suppress", "KIND:PATTERN", "Repeatable: do not report such a finding, as in data-race:libfoo.so",
           [&](const std::string& text) { search.suppressions.emplace_back(text); });
  add_each(app, "--suppressions", "FILE", "Repeatable: a file with one of those on each line",
           [&, folder](const std::string& path) {
             for (explorer::Suppression& one : explorer::load_suppressions(folder / path))
               search.suppressions.push_back(std::move(one));
           });
  app.add_flag("--early-timeouts", run.early_timeouts, "Let a timeout or a sleep end while other actors can still run");
  app.add_flag("--spurious-wakeups", run.spurious_wakeups, "Let condition variables wake without a signal");
  app.add_flag("--strict", run.strict_gpu, "Add the waits that NVIDIA allows but that drivers seldom make");
  app.add_flag("--opaque-kernels", run.opaque_kernels, "Let a kernel that cannot be run take time and touch nothing");
  add_number<uint32_t>(app, "--kernel-jitter", run.kernel_jitter, 0, 1000,
                       "Percent by which a kernel may be slower (5)");
  app.add_flag("--torch-ptx", run.torch_ptx, "Run PyTorch's operators from their PTX, in a build that has it");
  app.add_flag("--ignore-races", run.ignore_races,
               "Go on from ThreadSanitizer's reports to the failures that they cause");
  app.add_flag("--sequential-atomics", run.sequential_atomics, "Let no atomic load read a stale value");
  add_list(app, "--python-package", "NAME", run.python_packages, "Repeatable: also switch threads inside this package");
  add_list(app, "--tool", "NAME", run.tools, "Repeatable: run this program uncontrolled, as a compiler is");
  add_list(app, "--real-path", "PATH", run.real_paths, "Repeatable: let schedules change this file or folder itself");
  add_list(app, "--empty-folder", "PATH", run.empty_folders,
           "Repeatable: make this folder look empty, as a cold cache is");
  app.add_flag_callback(
      "--no-shrink", [&] { search.shrink = false; }, "Report a finding as it was found");
  add_time(app, "--shrink-limit", search.shrink_limit, "Wall-clock budget for shrinking one finding (1m)");
  add_number<uint64_t>(app, "--snapshot-memory", search.snapshot_mebibytes, 0, 1 << 24,
                       "MiB that each worker may spend on snapshots; it changes no result (1024)");
  app.add_flag("--show-output", search.show_output, "With no finding, show what the first schedule printed");
  app.add_flag("--kernel-threads", search.kernel_threads,
               "Give each thread a kernel thread; slower, with the same trace");
}

// A search may be long, so a folder that cannot be written is refused before it.
void prepare_folder(const std::string& out) {
  std::error_code error;
  std::filesystem::create_directories(out, error);
  if (error) throw trace::UsageError("cannot create " + out + ": " + error.message());
  if (access(out.c_str(), W_OK | X_OK) != 0) explorer::fail_to("write in " + out);
  reports::require_own_files(out);
  reports::withdraw_pass(out, "the latest run did not end");
}

int deliver(const trace::Result& result, const std::string& out) {
  const std::string text = reports::render_text(result, reports::wants_color(STDOUT_FILENO));
  try {
    reports::write_results(result, out);
  } catch (const trace::UsageError&) {
    std::cout << text << std::flush;  // The search is not lost.
    throw;
  }
  std::cout << text << std::flush;
  if (!std::cout) std::cerr << "rankle: cannot write to standard output; the report is in " << out << "/report.txt\n";
  return trace::exit_status(result.verdict);
}

}  // namespace

void parse_run_options(const Words& words, const std::string& folder, trace::RunOptions& run,
                       explorer::SearchOptions& search) {
  CLI::App app;
  app.set_help_flag();
  add_run_options(app, folder, run, search);
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    throw trace::UsageError(error.what());
  }
  trace::validate(run);
}

void add_run(CLI::App& app, int& status) {
  struct Arguments {
    trace::Command command;
    trace::RunOptions run;
    explorer::SearchOptions search;
    std::string out = "rankle-out";
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& run = *app.add_subcommand("run", "Search a program's schedules for failures, hangs, races and stalls");
  add_run_options(run, "", arguments->run, arguments->search);
  add_text(run, "--out", "DIR", "Where the results go (rankle-out)",
           [=](const std::string& out) { arguments->out = out; });
  add_program(run, arguments->command.argv);
  run.footer("Example: rankle run --schedules 10000 --ranks 2 --fault kill:rank=0 -- ./loader_test");
  run.callback([arguments, &status] {
    if (arguments->command.argv.empty())
      throw trace::UsageError("name the program: rankle run [OPTIONS] -- PROGRAM [ARGS...]");
    prepare_folder(arguments->out);
    explorer::stop_on_interrupt();
    trace::Result result;
    {
      reports::Progress progress(arguments->search.schedules, "");
      arguments->search.on_progress = [&](const trace::Result& so_far) { progress.update(so_far); };
      arguments->search.on_note = [&](const std::string& sentence) { progress.note(sentence); };
      result = explorer::explore(arguments->command, arguments->run, arguments->search, arguments->out);
    }
    status = deliver(result, arguments->out);
  });
}

void add_replay(CLI::App& app, int& status) {
  struct Arguments {
    std::string file;
    Words program;
    explorer::ReplayOptions options;
    std::string out = "rankle-out";
  };
  const auto arguments = std::make_shared<Arguments>();
  explorer::ReplayOptions& options = arguments->options;
  CLI::App& replay = *app.add_subcommand("replay", "Run one recorded schedule again");
  replay.add_option("SCHEDULE", arguments->file, "A schedule file")->required();
  add_text(replay, "--out", "DIR", "Where the results go (rankle-out)",
           [=](const std::string& out) { arguments->out = out; });
  auto* gdb = replay.add_flag_callback(
      "--gdb", [&] { options.debugger = explorer::Debugger::kGdb; }, "Stop in gdb at the critical step");
  replay
      .add_flag_callback(
          "--rr", [&] { options.debugger = explorer::Debugger::kRr; }, "Record the schedule with rr")
      ->excludes(gdb);
  add_number<uint64_t>(replay, "--stop-at", options.stop_at, 0, UINT64_MAX - 1,
                       "With --gdb: stop at this step instead");
  add_list(replay, "--gdb-arg", "ARG", options.debugger_arguments,
           "Repeatable: pass this on to gdb, as in --gdb-arg=-batch");
  replay.add_flag("--as-guide", options.as_guide, "Follow the schedule only where it fits a changed program");
  replay.add_flag("--kernel-threads", options.kernel_threads, "Give each thread a kernel thread");
  add_program(replay, arguments->program);
  replay.footer("Example: rankle replay rankle-out/failure-1a2b3c4d.schedule --gdb");
  replay.callback([arguments, &status] {
    if (arguments->options.stop_at && arguments->options.debugger != explorer::Debugger::kGdb)
      throw trace::UsageError("--stop-at needs --gdb");
    trace::Schedule schedule = trace::load_schedule(arguments->file);
    if (!arguments->program.empty()) schedule.command = {arguments->program};
    // A schedule from another machine is tried where the user stands.
    if (std::error_code error; !std::filesystem::is_directory(schedule.command.directory, error))
      schedule.command.directory.clear();
    prepare_folder(arguments->out);
    explorer::stop_on_interrupt();
    status = deliver(explorer::replay(schedule, arguments->options, arguments->out), arguments->out);
  });
}

}  // namespace rankle::tools
