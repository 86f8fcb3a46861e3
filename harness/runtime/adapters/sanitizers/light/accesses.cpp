// The calls that the compiler puts into the program. Atomics give the order that tsan_interface_atomic.cpp gives them.
#include <charconv>
#include <type_traits>

#include "runtime/adapters/sanitizers/light/light.h"
#include "runtime/base/words.h"
#include "world/atomic_history.h"

namespace rankle::runtime::sanitizers::light {
namespace {

using Value = world::AtomicHistory::Value;

bool acquires(int order) { return world::acquires(static_cast<world::MemoryOrder>(order & 7)); }
bool releases(int order) { return world::releases(static_cast<world::MemoryOrder>(order & 7)); }

void do_nothing() {}
void acquire(uintptr_t address) { screen().acquire(the_world().current(), address); }
void release(uintptr_t address) { screen().release(the_world().current(), address); }

template <uint8_t kKind, size_t kSize>
void on_access(uintptr_t address) {
  check(address, kSize, kKind, RANKLE_SITE);
}

template <uint8_t kKind>
void on_range(uintptr_t address, size_t size) {
  check(address, size, kKind, RANKLE_SITE);
}

void on_new_vtable(void** place, void* table) {
  if (*place != table) check(to_register(place), sizeof table, RaceScreen::kWrite, RANKLE_SITE);
}

// One thread runs at a time, so plain loads and stores are atomic.
template <class T>
T load(T* place, int order) {
  if (acquires(order)) acquire(to_register(place));
  check(to_register(place), sizeof(T), RaceScreen::kAtomic, RANKLE_SITE);
  return *place;
}

template <class T>
void store(T* place, T value, int order) {
  check(to_register(place), sizeof(T), RaceScreen::kAtomic | RaceScreen::kWrite, RANKLE_SITE);
  if (releases(order)) screen().release_anew(the_world().current(), to_register(place));
  *place = value;
}

void note_update(uintptr_t address, size_t size, int order, uintptr_t site) {
  check(address, size, RaceScreen::kAtomic | RaceScreen::kWrite, site);
  if (acquires(order)) acquire(address);
  if (releases(order)) release(address);
}

template <class T, auto kOperation>
T update(T* place, T operand, int order) {
  note_update(to_register(place), sizeof(T), order, RANKLE_SITE);
  return std::exchange(*place, static_cast<T>(kOperation(*place, operand)));
}

template <class T>
T compare_value(T* place, T expected, T wanted, int order, int order_of_failure) {
  const auto failure = acquires(order_of_failure) ? world::MemoryOrder::kAcquire : world::MemoryOrder::kRelaxed;
  note_update(to_register(place), sizeof(T), *place == expected ? order : static_cast<int>(failure), RANKLE_SITE);
  return std::exchange(*place, *place == expected ? wanted : *place);
}

template <class T>
int compare(T* place, T* expected, T wanted, int order, int order_of_failure) {
  const T found = compare_value(place, *expected, wanted, order, order_of_failure);
  if (found == *expected) return 1;
  *expected = found;
  return 0;
}

template <class T>
uintptr_t atomic_hook(std::string_view name) {
  if (name == "_load") return to_register(load<T>);
  if (name == "_store") return to_register(store<T>);
  if (name == "_exchange") return to_register(update<T, [](T, T b) { return b; }>);
  if (name == "_fetch_add") return to_register(update<T, [](T a, T b) { return a + b; }>);
  if (name == "_fetch_sub") return to_register(update<T, [](T a, T b) { return a - b; }>);
  if (name == "_fetch_and") return to_register(update<T, [](T a, T b) { return a & b; }>);
  if (name == "_fetch_or") return to_register(update<T, [](T a, T b) { return a | b; }>);
  if (name == "_fetch_xor") return to_register(update<T, [](T a, T b) { return a ^ b; }>);
  if (name == "_fetch_nand") return to_register(update<T, [](T a, T b) { return ~(a & b); }>);
  if (name == "_compare_exchange_val") return to_register(compare_value<T>);
  return name == "_compare_exchange_strong" || name == "_compare_exchange_weak" ? to_register(compare<T>) : 0;
}

template <class T>
uintptr_t sized_hook(std::string_view name) {
  if (const Text<32> start("atomic", 8 * sizeof(T)); name.starts_with(start.view()))
    return atomic_hook<T>(name.substr(start.size()));
  if (name.starts_with("unaligned_")) name = after(name, "unaligned_");
  if (name == Text<32>("read", sizeof(T)).view()) return to_register(on_access<RaceScreen::kRead, sizeof(T)>);
  return name == Text<32>("write", sizeof(T)).view() ? to_register(on_access<RaceScreen::kWrite, sizeof(T)>) : 0;
}

}  // namespace

uintptr_t access_hook(std::string_view name) {
  if (is_listed(name, "init,func_entry,func_exit,atomic_thread_fence,atomic_signal_fence"))
    return to_register(do_nothing);
  if (name == "acquire") return to_register(acquire);
  if (name == "release") return to_register(release);
  if (name == "read_range") return to_register(on_range<RaceScreen::kRead>);
  if (name == "write_range") return to_register(on_range<RaceScreen::kWrite>);
  if (name == "vptr_read") return to_register(on_access<RaceScreen::kRead, sizeof(void*)>);
  if (name == "vptr_update") return to_register(on_new_vtable);
  return sized_hook<uint8_t>(name) | sized_hook<uint16_t>(name) | sized_hook<uint32_t>(name) |
         sized_hook<uint64_t>(name) | sized_hook<Value>(name);
}

}  // namespace rankle::runtime::sanitizers::light
