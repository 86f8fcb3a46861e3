// Putting a forked process's descriptors back as they were at the fork. Those that it had then share their offsets with
// the frozen parent, so only closing them can be undone.
#pragma once

#include <optional>

#include "runtime/base/syscall.h"
#include "trace/fixed_vector.h"

namespace rankle::runtime {

// Lives in memory that is not itself put back.
class OpenFiles {
 public:
  // False from this and from `undo` means that restoring is not possible.
  bool start();
  // A descriptor that stays open between schedules, above those that the program gets. Negative if there is none.
  static long open_aside(const char* path);
  // For a process that goes on as a plain fork.
  static void close_those_aside();

  // Makes a call that takes or gives a descriptor, unless it could not be undone or is of another kind.
  std::optional<long> use(const RealCall& call);
  bool undo();

 private:
  struct Old {
    int fd;
    int flags;
    int spare;  // A copy that is aside, if it has been closed in some schedule.
    bool is_closed;
  };

  bool is_old(long fd) const;
  bool prepare_to_close(long fd);
  std::optional<long> control(const RealCall& call);
  std::optional<long> replace(const RealCall& call);
  std::optional<long> open(const RealCall& call);

  bool has_changed_;
  int highest_;                       // Of those that this schedule has opened.
  trace::FixedVector<Old, 256> old_;  // In order.
};

}  // namespace rankle::runtime
