// Containers that start as zeroed memory and are emptied in constant time, since a schedule may last microseconds.
#pragma once

#include <cstdint>

#include "trace/fixed_vector.h"

namespace rankle::search {

// Maps hashes to numbers. It starts within one page and moves on to larger regions as it fills, because each forked
// schedule pays for every page that it touches.
template <uint32_t kCapacity>
class Table {
 public:
  uint32_t size() const { return size_; }
  bool full() const { return size_ == kCapacity; }

  void clear() {
    ++era_;
    size_ = 0;
    level_ = 0;
  }

  // 0 for a key that is absent.
  uint32_t get(uint64_t key) const {
    const Slot& slot = slots_[locate(key)];
    return is_live(slot) ? slot.value : 0;
  }

  // Adds the key with the value 0 if it is absent. A full table forgets new keys.
  uint32_t& operator[](uint64_t key) {
    Slot* slot = &slots_[locate(key)];
    if (is_live(*slot)) return slot->value;
    if (full()) return spare_ = 0;
    if (++size_ > width() / 2) {
      grow();
      slot = &slots_[locate(key)];
    }
    *slot = {key, era_ + 1, 0};
    return slot->value;
  }

  // Whether the key was absent.
  bool add(uint64_t key) { return (*this)[key]++ == 0; }

 private:
  static constexpr uint32_t kFirstWidth = 128;
  static_assert(kCapacity >= kFirstWidth && (kCapacity & (kCapacity - 1)) == 0);

  struct Slot {
    uint64_t key;
    uint32_t era;
    uint32_t value;
  };

  bool is_live(const Slot& slot) const { return slot.era == era_ + 1; }
  uint32_t width() const { return kFirstWidth << level_; }
  uint32_t start() const { return width() - kFirstWidth; }

  uint32_t locate(uint64_t key) const {
    for (auto probe = static_cast<uint32_t>(key * 0x9e3779b97f4a7c15 >> 32);; ++probe) {
      const uint32_t index = start() + (probe & (width() - 1));
      if (!is_live(slots_[index]) || slots_[index].key == key) return index;
    }
  }

  void grow() {
    const uint32_t from = start();
    ++level_;
    for (uint32_t index = from; index < start(); ++index) {
      if (is_live(slots_[index])) slots_[locate(slots_[index].key)] = slots_[index];
    }
  }

  uint32_t era_;
  uint32_t size_;
  uint32_t level_;
  uint32_t spare_;
  Slot slots_[4 * kCapacity];
};

// An array whose items are all `T{}` after `clear`.
template <class T, uint32_t kCapacity>
class Slate {
 public:
  void clear() { ++era_; }

  T& operator[](uint32_t index) {
    Slot& slot = slots_[index];
    if (slot.era != era_ + 1) slot = {era_ + 1, T{}};
    return slot.item;
  }

 private:
  struct Slot {
    uint32_t era;
    T item;
  };

  uint32_t era_;
  Slot slots_[kCapacity + trace::stagger_after(sizeof(Slot) * kCapacity) / sizeof(Slot)];
};

}  // namespace rankle::search
