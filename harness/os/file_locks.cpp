#include "os/file_locks.h"

#include <cerrno>

#include "os/io.h"

namespace rankle::os {
namespace {

bool is_same_kind(const FileLock& a, const FileLock& b) { return a.file == b.file && a.is_flock == b.is_flock; }
bool is_same_owner(const FileLock& a, const FileLock& b) {
  return a.description == b.description && a.process == b.process;
}
bool overlap(const FileLock& a, const FileLock& b) { return a.first <= b.last && b.first <= a.last; }

}  // namespace

void FileLocks::remove(Locks& list, FileLock& lock) {
  list.remove(lock);
  io_.free(lock);
}

const FileLock* FileLocks::obstacle(const FileLock& wanted) const {
  const FileLock* lowest = nullptr;
  for (const FileLock& lock : held_) {
    if (!is_same_kind(lock, wanted) || is_same_owner(lock, wanted) || !overlap(lock, wanted)) continue;
    const bool excludes = wanted.type == F_WRLCK || (wanted.type == F_RDLCK && lock.type == F_WRLCK);
    if (excludes && (lowest == nullptr || lock.first < lowest->first)) lowest = &lock;
  }
  return lowest;
}

long FileLocks::change(const FileLock& wanted) {
  const bool is_refused = obstacle(wanted) != nullptr;
  // flock() gives up the old lock before it asks for the new one.
  if (is_refused && !wanted.is_flock) return -EAGAIN;
  FileLock merged = wanted;
  for (FileLock& lock : held_) {
    if (!is_same_kind(lock, wanted) || !is_same_owner(lock, wanted)) continue;
    if (lock.type == wanted.type && lock.first - 1 <= wanted.last && wanted.first - 1 <= lock.last) {
      merged.first = std::min(merged.first, lock.first);
      merged.last = std::max(merged.last, lock.last);
      remove(held_, lock);
    } else if (overlap(lock, wanted)) {
      if (lock.last > wanted.last) {
        held_.push_front(io_.make<FileLock>(lock));
        held_.front()->first = wanted.last + 1;
      }
      lock.last = wanted.first - 1;
      if (lock.last < lock.first) remove(held_, lock);
    }
  }
  if (is_refused) return -EAGAIN;
  if (wanted.type != F_UNLCK) held_.push_back(io_.make<FileLock>(merged));
  return 0;
}

const FileLock* FileLocks::wish_of(trace::ProcessId process) const {
  for (const FileLock& wish : wishes_) {
    if (wish.process == process) return &wish;
  }
  return nullptr;
}

long FileLocks::start_waiting(const FileLock& wanted) {
  constexpr int kLongestChain = 10;  // As in Linux, which looks only among locks that processes own.
  if (wanted.process == trace::kNone) return 0;
  const FileLock* wish = &wanted;
  for (int length = 0; length <= kLongestChain && wish != nullptr; ++length) {
    const FileLock* lock = obstacle(*wish);
    if (lock != nullptr && lock->process == wanted.process) return -EDEADLK;
    wish = lock == nullptr ? nullptr : wish_of(lock->process);
  }
  wishes_.push_back(io_.make<FileLock>(wanted));
  return 0;
}

void FileLocks::stop_waiting(trace::ProcessId process) {
  for (FileLock& wish : wishes_) {
    if (wish.process == process) remove(wishes_, wish);
  }
}

void FileLocks::drop_all(const Description& description) {
  for (FileLock& lock : held_) {
    if (lock.description == &description) remove(held_, lock);
  }
}

void FileLocks::drop_all(trace::ProcessId process, uint64_t file) {
  for (FileLock& lock : held_) {
    if (lock.process == process && lock.file == file) remove(held_, lock);
  }
}

}  // namespace rankle::os
