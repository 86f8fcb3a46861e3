// How one worker runs the program.
#pragma once

#include "explorer/session.h"
#include "world/settings.h"

namespace rankle::explorer {

struct Launch {
  uint32_t id = 0;
  search::Strategy strategy = search::Strategy::kPortfolio;
  bool detailed = false;
  bool kernel_threads = false;
  bool light = false;
  bool must_finish = false;     // It explains a finding, so only a second interrupt stops it.
  uint64_t snapshot_bytes = 0;  // For those beyond the checkpoint.
  uint64_t stop_at = UINT64_MAX;
  uint64_t journalled_steps = 0;
  uint64_t most_steps = UINT64_MAX;  // Below --max-steps.
};

void fill(world::Settings& settings, const Session& session, const Launch& launch);

}  // namespace rankle::explorer
