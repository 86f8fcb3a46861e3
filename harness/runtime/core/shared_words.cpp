#include "runtime/core/shared_words.h"

#include <utility>

#include "runtime/base/maps.h"
#include "runtime/core/carrier.h"

namespace rankle::runtime {
namespace {

// Names the byte of a file or of shared memory that the process sees at this address. 0: the memory is its own.
uint64_t backing_of(ProcessId process, uintptr_t address) {
  static char lines[8192];
  uint64_t backing = 0;
  const auto look = [&](const Mapping& mapping) {
    if (!mapping.shared || !mapping.range.holds(address)) return;
    backing = trace::mix(trace::mix(trace::mix(1, mapping.device), mapping.inode),
                         mapping.offset + address - mapping.range.begin) |
              1;
  };
  if (!for_each_mapping(lines, look, Text<64>("/proc/", the_world().processes()[process].real_pid, "/maps").c_str()))
    lose_control("rankle cannot read the memory map of a process that waits on shared memory");
  return backing;
}

class Word {
 public:
  explicit Word(const void* address) : address_(reinterpret_cast<uintptr_t>(address)) {}

  bool is_awaited_by(const world::Actor& waiter) const {
    if (waiter.process == local.process && waiter.address == address_) return true;
    if (!std::exchange(looked_up_, true)) backing_ = backing_of(local.process, address_);
    return backing_ != 0 && backing_ == backing_of(waiter.process, waiter.address);
  }

 private:
  uintptr_t address_;
  mutable bool looked_up_ = false;
  mutable uint64_t backing_ = 0;
};

}  // namespace

uint32_t wake_at_shared_word(ObjectId object, const void* word, uint32_t most, uint64_t interests) {
  auto& world = the_world();
  // glibc's own locks look again after a wake, so the program cannot tell whom it was for.
  const bool wakes_all = world.settings().first_edition() || this_thread().via != nullptr;
  if (wakes_all) return world.wake_interested(object, interests);
  const Word wanted(word);
  const auto fits = [&](const world::Actor& waiter) {
    return (waiter.interests & interests) != 0 && wanted.is_awaited_by(waiter);
  };
  return world.for_some_waiters(object, most, fits, [&](ActorId waiter) { world.wake(waiter); });
}

uint32_t move_from_shared_word(ObjectId object, const void* word, uint32_t most, ObjectId new_object,
                               const void* new_word) {
  auto& world = the_world();
  const Word wanted(word);
  const auto fits = [&](const world::Actor& waiter) { return wanted.is_awaited_by(waiter); };
  return world.for_some_waiters(object, most, fits, [&](ActorId waiter) {
    // The waiter's process may have both words elsewhere. They must then lie as far apart there as here.
    const uintptr_t distance = reinterpret_cast<uintptr_t>(new_word) - reinterpret_cast<uintptr_t>(word);
    world.requeue(waiter, new_object, world.actors()[waiter].address + distance);
    if (!Word(new_word).is_awaited_by(world.actors()[waiter])) {
      lose_control("the program moved another process's futex wait to a different mapping, which is not modelled");
    }
  });
}

}  // namespace rankle::runtime
