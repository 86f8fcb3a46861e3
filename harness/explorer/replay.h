// Running a schedule from the start, in detail. The search does this for each finding too.
#pragma once

#include "explorer/outputs.h"
#include "trace/finding.h"

namespace rankle::explorer {

struct Replayed {
  Run run;
  uint64_t hash_after_script = 0;
  uint64_t checkpoint = 0;  // The step at which workers can be frozen.
  std::vector<trace::Gap> unsearched;
  Outputs outputs;
  trace::Finding finding;  // The trace is filled in even if nothing was found.
};

Replayed replay_in_detail(const Session& session, Launch launch, world::Mode mode, const trace::Choices& choices);

// Writes the schedule into `out`, never over another one, and notes in the finding how to replay it.
void save_schedule(const Session& session, const Run& run, std::optional<uint64_t> critical_step,
                   const std::optional<trace::Window>& window, const std::string& out, Replayed& replayed);

// Why a run lost control, with the place if it is known.
std::string reason_for(const Replayed& replayed);

}  // namespace rankle::explorer
