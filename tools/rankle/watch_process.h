// The job that `rankle watch` starts.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "trace/op.h"

namespace rankle::tools {

class WatchedProcess {
 public:
  // Throws trace::UsageError if the program cannot be started. It inherits the environment. If it `may_be_ended`,
  // the processes that it leaves behind become rankle's children.
  WatchedProcess(const std::vector<std::string>& argv, bool may_be_ended);

  // Returns early when the process ends or a signal asks for a report.
  void wait_for(trace::Nanos time);
  // As waitpid gives it, once the process has ended.
  std::optional<int> status() const { return status_; }

  // Whether a signal has asked for a report since the last call.
  static bool report_requested();
  static bool interrupted();
  // Passes on the signals that other processes have sent to rankle.
  void forward_signal() const;

  // Ends the process and all that it has left behind.
  void end();

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
};

}  // namespace rankle::tools
