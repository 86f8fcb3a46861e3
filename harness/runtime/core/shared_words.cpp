#include "runtime/core/shared_words.h"

#include <fcntl.h>

#include <charconv>
#include <utility>

#include "runtime/base/buffer.h"
#include "runtime/base/words.h"
#include "runtime/core/carrier.h"

namespace rankle::runtime {
namespace {

uint64_t take_number(std::string_view& text, char separator, int base) {
  const std::string_view digits = take_item(text, separator);
  uint64_t number = 0;
  std::from_chars(digits.begin(), digits.end(), number, base);
  return number;
}

// Names the byte of a file or of shared memory that the process sees at this address. 0: the memory is its own.
uint64_t backing_of(ProcessId process, uintptr_t address) {
  const File file(Text<64>("/proc/", the_world().processes()[process].real_pid, "/maps").c_str(), O_RDONLY);
  Buffer maps;
  if (!maps.read_from(file.fd()))
    lose_control("rankle cannot read the memory map of a process that waits on shared memory");
  for (std::string_view lines = maps.view(); !lines.empty();) {
    std::string_view line = take_item(lines, '\n');
    const uint64_t begin = take_number(line, '-', 16);
    if (address < begin || address >= take_number(line, ' ', 16)) continue;
    if (!take_item(line, ' ').ends_with('s')) break;
    const uint64_t offset = take_number(line, ' ', 16) + (address - begin);
    const uint64_t device = trace::hash_text(take_item(line, ' '));
    return trace::mix(trace::mix(device, take_number(line, ' ', 10)), offset) | 1;
  }
  return 0;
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
