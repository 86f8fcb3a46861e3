// The keeper is the parent of one worker's processes. It gives them a private scratch folder, reaps them, and
// kills them all when its pipe from rankle closes, which happens however rankle ends.
#pragma once

#include <span>

#include "explorer/program.h"
#include "explorer/system.h"
#include "protocol/station.h"

namespace rankle::explorer {

struct KeeperPlan {
  const Program& program;
  protocol::Shared& shared;
  int shared_fd;
  int knowledge_fd;
  int output_fd;
  int cpu;                     // All processes run on this one, where handing over is cheap. -1: on any.
  std::string plain_scratch;   // Used where there are no mount namespaces.
  std::string session_folder;  // Removed if rankle dies.
};

class Keeper {
 public:
  // Starts the ranks, and fills in Settings::scratch and their real pids. Throws trace::UsageError.
  explicit Keeper(const KeeperPlan& plan);
  // Returns when every process is gone.
  ~Keeper();
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;

  // Where rankle finds a file that the program knows by `path`.
  std::string host_path(const std::string& path) const;
  // Where its private copy is, if it has one.
  std::string private_path(const std::string& path) const;
  // The folders that are put back for each schedule, as host paths.
  std::string scratch_folder() const;
  std::string private_folder() const { return from_outside(private_); }
  bool has_namespace() const { return has_namespace_; }

 private:
  std::string from_outside(const std::string& path) const;

  Fd lifeline_;
  pid_t pid_ = -1;
  bool has_namespace_ = false;
  std::string scratch_;
  std::string private_;
};

}  // namespace rankle::explorer
