// `rankle report`, and the command line of `rankle watch`.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "reports/formats.h"
#include "reports/reports.h"
#include "tools/rankle/commands.h"
#include "tools/rankle/watch.h"
#include "trace/files.h"
#include "watch/analysis.h"

namespace rankle::tools {
namespace {

using reports::Results;

struct Format {
  std::string_view name;
  std::string_view suffix;
  std::string (*render)(const Results&);
};

constexpr Format kFormats[] = {
    {"text", ".txt", nullptr},
    {"html", ".html", reports::render_html},
    {"markdown", ".md", reports::render_markdown},
    {"json", ".json", reports::render_json},
    {"junit", ".xml", reports::render_junit},
    {"sarif", ".sarif", reports::render_sarif},
    {"perfetto", ".perfetto", reports::render_perfetto},
};

struct ReportOptions {
  std::vector<std::string> folders;
  std::string format;
  std::string output;
  bool check = false;
  bool full = false;
};

const Format& choose_format(const ReportOptions& options) {
  std::string names;
  for (const Format& format : kFormats) {
    if (options.format.empty() ? options.output.ends_with(format.suffix) : options.format == format.name) return format;
    names.append(names.empty() ? "" : ", ").append(format.name);
  }
  if (options.format.empty()) return kFormats[0];
  throw trace::UsageError("--format must be one of " + names + ", not '" + options.format + "'");
}

// The rings say more than a result that was written while their job ran, unless its stall has passed since.
Results load(const std::vector<std::string>& folders) {
  Results results;
  Results earlier;
  std::vector<std::string> of_job;
  for (const std::string& folder : folders) {
    const bool has_result = access((folder + "/result.json").c_str(), F_OK) == 0;
    const bool recorded = watch::has_rings(folder) || (!has_result && watch::has_flight_records(folder));
    const Results stored = has_result || !recorded ? reports::load_all_results(folder) : Results();
    const bool watched = recorded && (stored.empty() || stored.front().watched);
    if (watched) of_job.push_back(folder);
    Results& target = watched ? earlier : results;
    target.insert(target.end(), stored.begin(), stored.end());
  }
  if (of_job.empty()) return results;
  trace::Result job = report_on_job(of_job, 0, kPatienceOnRequest,
                                    earlier.empty() ? std::vector<std::string>() : earlier.front().command);
  for (const trace::Result& result : earlier) {
    if (result.session != job.session) continue;
    if (job.findings.empty() && !result.findings.empty()) job = result;
    job.command = result.command;
  }
  results.push_back(std::move(job));
  return results;
}

int report(const ReportOptions& options) {
  const Format& format = choose_format(options);
  const Results results = load(options.folders);
  const auto render = [&](bool color) {
    if (&format != kFormats) return format.render(results);
    return reports::render_text(results, color, options.full ? reports::Length::kFull : reports::Length::kBrief);
  };
  if (!options.output.empty() && options.output != "-") {
    trace::write_file(options.output, render(false));
  } else {
    std::cout << render(reports::wants_color(STDOUT_FILENO)) << std::flush;
    if (!std::cout) throw trace::UsageError("cannot write the report to standard output");
  }
  return options.check ? trace::exit_status(reports::overall_verdict(results)) : 0;
}

}  // namespace

void add_report(CLI::App& app, int& status) {
  const auto options = std::make_shared<ReportOptions>();
  CLI::App& command = *app.add_subcommand("report", "Render results, a gate's shards, rings or Flight Recorder dumps");
  command.add_option("DIR", options->folders, "Folders named by --out, or with one dump per rank")
      ->required()
      ->type_name("");
  command
      .add_option("--format", options->format,
                  "text, html, markdown, json, junit, sarif or perfetto (by FILE's suffix, else text)")
      ->type_name("NAME");
  command.add_option("-o,--output", options->output, "Where the report goes (standard output)")->type_name("FILE");
  command.add_flag("--full", options->full, "In text: whole stacks, the steps that matter and more of the output");
  command.add_flag("--check", options->check, "Exit with the results' status, and not with 0");
  command.footer("Example: rankle report rankle-out --format html -o report.html");
  command.callback([options, &status] { status = report(*options); });
}

void add_watch(CLI::App& app, int& status) {
  const auto options = std::make_shared<WatchOptions>();
  CLI::App& command = *app.add_subcommand("watch", "Run a real job on real GPUs, and report when it stalls");
  const auto set_limit = [options](const std::string& text) {
    options->stall_limit = trace::parse_duration(text);
    if (options->stall_limit <= 0 || options->stall_limit > 1'000'000'000 * trace::kSecond) {
      throw trace::UsageError("--stall-limit must be a time above zero, such as 60s");
    }
  };
  command
      .add_option_function<std::string>("--stall-limit", set_limit,
                                        "Wall-clock time after which a wait is reported (60s)")
      ->type_name("TIME");
  command.add_option("--out", options->out, "Where the rings and the results go (rankle-out)")->type_name("DIR");
  command.add_flag("--end-on-stall", options->end_on_stall, "End the job once the report is written");
  command.add_flag("--job-status", options->job_status, "Exit with the job's own status, whatever was found");
  add_program(command, options->argv);
  command.footer(
      "Example: rankle watch --stall-limit 30s -- torchrun --nproc-per-node 8 train.py\n"
      "Signals are passed to the job. SIGUSR1 also asks for a report at once.");
  command.callback([options, &status] { status = watch_job(*options); });
}

}  // namespace rankle::tools
