#include "runtime/adapters/tools/cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include "runtime/entry/syscalls/files.h"

namespace rankle::runtime::tools {
namespace {

constexpr int kMostRecords = 64;  // For one command: each has other inputs.

uint64_t hash_words(uint64_t hash, char* const* words) {
  for (; words != nullptr && *words != nullptr; ++words) hash = hash_bytes(hash, *words);
  return trace::mix(hash, 1);
}

// All that the tool gets other than through files.
uint64_t key_of(const Job& job) {
  const runtime::Path folder(AT_FDCWD, "");
  const long mask = sys(SYS_umask, 0);
  sys(SYS_umask, mask);
  uint64_t key = trace::mix(trace::hash_text(job.command.path), trace::hash_text(folder));
  key = hash_words(hash_words(key, job.command.argv), job.command.envp);
  return hash_bytes(trace::mix(trace::mix(key, mask), 2 * changed_system_files() + job.one_stream), job.input);
}

}  // namespace

void run_or_replay(const Job& job, Record& record) {
  const Text<1100> stem(the_world().settings().session, "/build-", key_of(job));
  // A worker that wants the same build waits for it, and does not do it again.
  const File lock(stem.c_str(), O_RDWR | O_CREAT);
  sys(SYS_flock, lock.fd(), LOCK_EX);
  const bool times = job.command.compares_times();
  int count = 0;
  for (; count < kMostRecords && record.load(Path(stem, ".", count).c_str()); ++count) {
    if (record.applies(times)) return record.replay(times);
  }
  record.clear();
  launch(job, record);
  const Path draft(stem, ".draft");
  if (!record.spoiled() && count < kMostRecords && record.save(draft.c_str())) {
    sys(SYS_rename, draft.c_str(), Path(stem, ".", count).c_str());
  }
}

}  // namespace rankle::runtime::tools
