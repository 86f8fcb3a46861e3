#include "explorer/session.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>

#include "explorer/scratch.h"

namespace rankle::explorer {
namespace {

trace::RunOptions validated(trace::RunOptions options) {
  trace::validate(options);
  return options;
}

}  // namespace

Session::Session(const trace::Command& command, trace::RunOptions run_options,
                 const std::vector<std::string>& environment)
    : options(validated(std::move(run_options))), program(prepare_program(command, options, environment)) {
  std::error_code error;
  for (std::vector<std::string>* paths : {&options.real_paths, &options.empty_folders}) {
    for (std::string& path : *paths) {
      path = std::filesystem::weakly_canonical(program.command.directory / std::filesystem::path(path), error);
      if (error) throw trace::UsageError("cannot follow a path of --real-path or --empty-folder: " + error.message());
      if (path.size() > 1 && path.ends_with('/')) path.pop_back();
    }
  }
  for (const std::string& path : options.empty_folders) {
    if (path == "/" || (std::filesystem::exists(path, error) && !std::filesystem::is_directory(path, error))) {
      throw trace::UsageError("--empty-folder needs a folder below the root, not " + path);
    }
  }
  const auto temporary = std::filesystem::canonical(std::filesystem::temp_directory_path(error), error);
  const bool usable = !error && temporary.string().size() < 512;  // A longer path would not fit in the settings.
  folder = (usable ? temporary : "/tmp") / "rankle-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail_to("create " + folder);

  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  if (cpus.empty()) cpus.push_back(-1);
  const auto current = std::find(cpus.begin(), cpus.end(), sched_getcpu());
  if (current != cpus.end()) std::rotate(cpus.begin(), current, cpus.end());
}

Session::~Session() {
  std::error_code ignored;
  try {
    make_empty(folder);
  } catch (const std::filesystem::filesystem_error&) {
  }
  std::filesystem::remove_all(folder, ignored);
}

}  // namespace rankle::explorer
