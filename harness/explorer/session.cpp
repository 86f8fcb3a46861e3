#include "explorer/session.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>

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
  const auto temporary = std::filesystem::canonical(std::filesystem::temp_directory_path(error), error);
  // /dev/shm is hidden from the program, and a long path would not fit in a socket's address.
  const bool usable = !error && !temporary.string().starts_with("/dev/shm") && temporary.string().size() < 512;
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
  std::filesystem::remove_all(folder, ignored);
}

}  // namespace rankle::explorer
