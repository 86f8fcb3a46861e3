#include "explorer/launch.h"

#include <fmt/format.h>

namespace rankle::explorer {
namespace {

template <size_t kSize>
void copy_text(char (&to)[kSize], const std::string& from) {
  if (from.size() >= kSize) throw trace::UsageError(fmt::format("this is too long: {}", from));
  from.copy(to, from.size());
}

}  // namespace

void fill(world::Settings& settings, const Session& session, const Launch& launch) {
  const trace::RunOptions& options = session.options;
  settings.edition = options.edition;
  settings.seed = options.seed;
  settings.gpus = options.gpus;
  settings.ranks = options.ranks;
  settings.cpus = options.cpus;
  settings.stall_limit = options.stall_limit;
  settings.max_delay = options.max_delay;
  settings.max_steps = std::min(options.max_steps, launch.most_steps);
  settings.early_timeouts = options.early_timeouts;
  settings.spurious_wakeups = options.spurious_wakeups;
  settings.strict_gpu = options.strict_gpu;
  settings.opaque_kernels = options.opaque_kernels;
  settings.kernel_jitter = options.kernel_jitter;
  settings.torch_ptx = options.torch_ptx;
  settings.ignore_races = options.ignore_races;
  settings.sequential_atomics = options.sequential_atomics;
  settings.skip_launcher = options.skip_launcher;
  settings.control_builds = options.control_builds;
  settings.detailed = launch.detailed;
  settings.kernel_threads = launch.kernel_threads;
  settings.light = launch.light;
  settings.worker = launch.id;
  settings.stop_at = launch.stop_at;
  settings.journalled_steps = launch.journalled_steps;
  for (const std::string& fault : options.faults) settings.faults.push_back(trace::parse_fault(fault));
  settings.racy_sites.assign(options.racy_sites);
  copy_text(settings.python_packages, fmt::format("{}", fmt::join(options.python_packages, ",")));
  copy_text(settings.tools, fmt::format("{}", fmt::join(options.tools, ",")));
  copy_text(settings.real_paths, fmt::format("{}", fmt::join(options.real_paths, "\n")));
  copy_text(settings.empty_folders, fmt::format("{}", fmt::join(options.empty_folders, "\n")));
  copy_text(settings.absent_paths, fmt::format("{}", fmt::join(options.absent_paths, "\n")));
  copy_text(settings.session, session.folder);
  copy_text(settings.preload, session.program.preload);
  static std::atomic<uint32_t> launches;
  copy_text(settings.socket_prefix,
            fmt::format("rankle-{}-{:06}", session.folder.substr(session.folder.size() - 6), ++launches));
}

}  // namespace rankle::explorer
