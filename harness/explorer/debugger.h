// Replaying a schedule in gdb, or under rr.
#pragma once

#include <atomic>
#include <thread>

#include "explorer/explorer.h"
#include "explorer/worker.h"

namespace rankle::explorer {

// Attaches gdb, on rankle's terminal, when the worker's program has come to Launch::stop_at.
class GdbSession {
 public:
  // Throws trace::UsageError if there is no gdb.
  GdbSession(Worker& worker, std::vector<std::string> arguments);
  ~GdbSession();
  GdbSession(const GdbSession&) = delete;
  GdbSession& operator=(const GdbSession&) = delete;

  // Call it when the run is over. Waits for the user to leave gdb, and throws if gdb never had the program.
  void finish();

 private:
  void attach_at_step();
  std::vector<std::string> command() const;

  world::World& world_;
  const uint64_t step_;
  const std::vector<std::string> arguments_;
  std::atomic<bool> over_ = false;
  bool reached_ = false;
  bool attached_ = false;
  std::thread thread_;
};

// Runs `rankle replay` under `rr record`, and returns a note that says how to open the recording. Throws
// trace::UsageError where rr cannot record.
std::string record_with_rr(const Session& session, const trace::Schedule& schedule, const ReplayOptions& options,
                           const std::string& out);

}  // namespace rankle::explorer
