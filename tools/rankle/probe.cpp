// `rankle probe`: runs tools/probe/rules.cu on this machine's GPUs and on the virtual ones, and compares what it saw.
#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/wait.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <sstream>

#include "explorer/system.h"
#include "tools/rankle/commands.h"
#include "trace/files.h"

namespace rankle::tools {
namespace {

namespace fs = std::filesystem;
using trace::UsageError;
using Words = std::vector<std::string>;

constexpr const char* kExamples =
    R"(It needs nvcc on PATH, and uses the first two GPUs of CUDA_VISIBLE_DEVICES for about a minute.
The exit status is 0 if all answers agree, 1 if some differ, and 2 if the probe cannot run.

Examples:
  rankle probe
  rankle probe --rule copies --rule loading --all
  rankle probe --no-hardware --strict)";
constexpr const char* kWithoutHardware = "; --no-hardware tries the probe with virtual GPUs in their place";
constexpr int kMostGpus = 2;

struct ProbeOptions {
  Words rules;
  bool strict = false;
  bool no_hardware = false;
  bool all = false;
};

struct Rule {
  std::string name;
  int gpus = 0;
};

// In the order in which they were printed.
using Answers = std::vector<std::pair<std::string, std::string>>;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

class Probe {
 public:
  Probe() {
    std::string pattern = fs::temp_directory_path() / "rankle-probe-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) explorer::fail_to("create " + pattern);
    folder_ = pattern;
  }
  ~Probe() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  // The program for hardware has nvcc's default runtime, which needs no library path.
  void build(bool for_hardware) {
    const std::string source = fs::path(explorer::library_folder()) / "probe/rules.cu";
    if (!fs::exists(source))
      throw UsageError("this rankle was built without CUDA, so it has no virtual GPUs to compare");
    trace::write_file(folder_ / "nccl.cpp", "#include <nccl.h>\nint main() { return ncclGetVersion(nullptr); }\n");
    const int status = run({"nvcc", "-cudart", "shared", folder_ / "nccl.cpp", "-lnccl", "-o", folder_ / "nccl"});
    if (status == explorer::kCommandNotFound) throw UsageError("the probe needs nvcc on PATH");
    if (status != 0)
      fmt::print("nvcc finds no NCCL, so its rules are left out. NVCC_APPEND_FLAGS can say where it is.\n");
    const Words flags =
        status == 0 ? Words{"-DWITH_NCCL", "-lnccl", "-lcuda", "-lpthread"} : Words{"-lcuda", "-lpthread"};
    compile(Words{"-std=c++17", "-c", source, "-o", folder_ / "rules.o"} + flags);
    compile(Words{"-cudart", "shared", folder_ / "rules.o", "-o", folder_ / "virtual"} + flags);
    if (for_hardware) compile(Words{folder_ / "rules.o", "-o", folder_ / "real"} + flags);
  }

  std::vector<Rule> list_rules() {
    std::istringstream lines(on_virtual_gpus("list", 1, false));
    std::vector<Rule> rules;
    for (Rule rule; lines >> rule.name >> rule.gpus;) rules.push_back(rule);
    if (rules.empty()) throw UsageError("the probe does not run under rankle: " + first_line(log()));
    return rules;
  }

  int count_gpus() {
    const std::string answer = first_line(on_hardware("gpus"));
    const int count = std::atoi(answer.c_str());
    if (count > 0) return count;
    throw UsageError(
        fmt::format("the probe can use no GPU ({}){}", answer.substr(answer.find(' ') + 1), kWithoutHardware));
  }

  std::string on_hardware(const std::string& rule) { return output_of({folder_ / "real", rule}); }

  std::string on_virtual_gpus(const std::string& rule, int gpus, bool strict) {
    const Words command{"env", "-u", "CUDA_VISIBLE_DEVICES", fs::read_symlink("/proc/self/exe"), "run"};
    const Words options{"--schedules",       "1", "--jobs", "1", "--no-shrink", "--stall-limit", "1h", "--gpus",
                        std::to_string(gpus)};
    const Words files{"--out", folder_ / "out", "--real-path", folder_ / "seen"};
    return output_of(command + options + files + (strict ? Words{"--strict"} : Words{}) +
                     Words{"--", folder_ / "virtual", rule});
  }

 private:
  std::string log() const { return trace::read_file(folder_ / "log"); }

  int run(const Words& words) const {
    const int status = explorer::run_command(words, folder_ / "log", [] { return explorer::interrupts() > 0; });
    if (explorer::interrupts() > 0) throw UsageError("the probe was interrupted");
    return status;
  }

  void compile(const Words& arguments) const {
    if (run(Words{"nvcc"} + arguments) != 0) throw UsageError("nvcc cannot build the probe: " + log().substr(0, 500));
  }

  std::string output_of(const Words& words) const {
    trace::write_file(folder_ / "seen", "");
    const int status = run(words + Words{folder_ / "seen"});
    std::string seen = trace::read_file(folder_ / "seen");
    if (status == 0) return seen;
    return seen + "the program's end: " + (WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : first_line(log())) +
           "\n";
  }

  fs::path folder_;
};

Answers parse(const std::string& output) {
  Answers answers;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (const size_t colon = line.find(": "); colon != line.npos)
      answers.emplace_back(line.substr(0, colon), line.substr(colon + 2));
  }
  return answers;
}

const std::string* find(const Answers& answers, const std::string& question) {
  const auto entry =
      std::find_if(answers.begin(), answers.end(), [&](auto& answer) { return answer.first == question; });
  return entry != answers.end() ? &entry->second : nullptr;
}

struct Tally {
  int agree = 0;
  int differ = 0;
};

void compare(const Rule& rule, const Answers& real, const Answers& model, const ProbeOptions& options, Tally& tally) {
  Answers questions = real;
  std::copy_if(model.begin(), model.end(), std::back_inserter(questions),
               [&](auto& answer) { return !find(real, answer.first); });
  for (const auto& [question, unused] : questions) {
    const std::string* theirs = find(real, question);
    const std::string* ours = find(model, question);
    // Where both sides stop early, they have shown nothing.
    const bool is_failure = question.starts_with("set-up") || question == "the program's end";
    const bool agrees = theirs != nullptr && ours != nullptr && *theirs == *ours && !is_failure;
    ++(agrees ? tally.agree : tally.differ);
    if (agrees && options.all) fmt::print("same     {}: {}: {}\n", rule.name, question, *ours);
    if (agrees) continue;
    fmt::print("differs  {}: {}\n           {:9} {}\n           {:9} {}\n", rule.name, question,
               options.no_hardware ? "stand-in:" : "GPU:", theirs != nullptr ? *theirs : "not reached",
               "rankle:", ours != nullptr ? *ours : "not reached");
  }
  std::fflush(stdout);
}

std::vector<Rule> pick(std::vector<Rule> rules, const Words& wanted) {
  std::string names;
  for (const Rule& rule : rules) names += (names.empty() ? "" : ", ") + rule.name;
  for (const std::string& name : wanted) {
    if (std::none_of(rules.begin(), rules.end(), [&](const Rule& rule) { return rule.name == name; })) {
      throw UsageError(fmt::format("--rule must be one of {}, not '{}'", names, name));
    }
  }
  std::erase_if(rules, [&](const Rule& rule) {
    return !wanted.empty() && std::count(wanted.begin(), wanted.end(), rule.name) == 0;
  });
  return rules;
}

int probe(const ProbeOptions& options) {
  if (!options.no_hardware && dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    throw UsageError(
        fmt::format("the probe needs NVIDIA GPUs, and this machine has no driver for them{}", kWithoutHardware));
  }
  explorer::stop_on_interrupt();
  Probe probe;
  probe.build(!options.no_hardware);
  const int gpus = options.no_hardware ? kMostGpus : std::min(probe.count_gpus(), kMostGpus);
  Tally tally;
  for (const Rule& rule : pick(probe.list_rules(), options.rules)) {
    if (rule.gpus > gpus) {
      fmt::print("skipped  {}: it needs {} GPUs\n", rule.name, rule.gpus);
      continue;
    }
    const Answers real =
        parse(options.no_hardware ? probe.on_virtual_gpus(rule.name, gpus, false) : probe.on_hardware(rule.name));
    compare(rule, real, parse(probe.on_virtual_gpus(rule.name, gpus, options.strict)), options, tally);
  }
  fmt::print("{} answers agree, and {} differ.{}\n", tally.agree, tally.differ,
             options.no_hardware ? " No real GPU was used." : "");
  return tally.differ > 0 ? 1 : 0;
}

}  // namespace

void add_probe(CLI::App& app, int& status) {
  const auto options = std::make_shared<ProbeOptions>();
  CLI::App* command =
      app.add_subcommand("probe", "Compare the rules of the virtual GPUs with this machine's real ones");
  command->add_option("--rule", options->rules, "Repeatable: try only this group of rules")->type_name("NAME");
  command->add_flag("--strict", options->strict, "Compare with the rules of `rankle run --strict`");
  command->add_flag("--all", options->all, "Also print the answers that agree");
  command->add_flag("--no-hardware", options->no_hardware,
                    "Let virtual GPUs with the default rules stand in for real ones");
  command->footer(kExamples);
  command->callback([options, &status] { status = probe(*options); });
}

}  // namespace rankle::tools
