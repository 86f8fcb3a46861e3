#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace rankle::trace {

// Large arrays that lie end to end would all start in the same few cache sets, and only their first items are hot.
constexpr size_t stagger_after(size_t array_bytes) { return array_bytes < (1 << 16) ? 0 : 320; }

// A vector that holds its items in place, for shared memory. Zeroed memory is an empty vector, and pages past the
// last item are never touched, so a large capacity costs address space only.
template <class T, uint32_t kCapacity>
class FixedVector {
 public:
  FixedVector() {}  // NOLINT(modernize-use-equals-default): leaves the items untouched.
  FixedVector(const FixedVector& other) { assign(other); }
  FixedVector& operator=(const FixedVector& other) {
    if (this != &other) assign(other);
    return *this;
  }

  static constexpr uint32_t capacity() { return kCapacity; }
  uint32_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == kCapacity; }

  T& operator[](uint32_t index) { return items_[index]; }
  const T& operator[](uint32_t index) const { return items_[index]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }

  // The caller checks `full()`.
  T& push_back(const T& item) { return items_[size_++] = item; }
  void pop_back() { --size_; }
  void clear() { size_ = 0; }
  // New items keep whatever the memory held.
  void resize(uint32_t size) { size_ = size; }
  void assign(std::span<const T> items) {
    size_ = static_cast<uint32_t>(items.size());
    std::copy(items.begin(), items.end(), items_);
  }

 private:
  uint32_t size_ = 0;
  union {
    T items_[kCapacity];
    char staggered_[sizeof(T) * kCapacity + stagger_after(sizeof(T) * kCapacity)];
  };
};

}  // namespace rankle::trace
