// flock(2) and the record locks of fcntl(2). The two kinds do not see each other.
#pragma once

#include "os/channel.h"
#include "trace/op.h"

namespace rankle::os {

struct FileLock {
  static constexpr int64_t kToEnd = INT64_MAX;

  uint64_t file;
  // Its owner is one of these two.
  const Description* description = nullptr;
  trace::ProcessId process = trace::kNone;
  bool is_flock = false;
  int type = F_UNLCK;
  int64_t first = 0;
  int64_t last = kToEnd;
  Link<FileLock> link;
};

class FileLocks {
 public:
  explicit FileLocks(Io& io) : io_(io) {}

  // The lowest lock that stands in the way, or null.
  const FileLock* obstacle(const FileLock& wanted) const;
  // Takes, converts or drops a lock. Returns 0 or -EAGAIN.
  long change(const FileLock& wanted);

  // The process is about to wait for `wanted`. Returns 0, or -EDEADLK if its holder waits for this process.
  long start_waiting(const FileLock& wanted);
  void stop_waiting(trace::ProcessId process);

  void drop_all(const Description& description);
  void drop_all(trace::ProcessId process, uint64_t file);

 private:
  using Locks = List<FileLock, &FileLock::link>;
  const FileLock* wish_of(trace::ProcessId process) const;
  void remove(Locks& list, FileLock& lock);

  Io& io_;
  Locks held_;
  Locks wishes_;
};

}  // namespace rankle::os
