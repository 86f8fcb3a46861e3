#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

namespace rankle::world {

// Parts that keep state of their own in the shared heap.
enum class Tenant : uint8_t { kGpu, kIo, kPython, kTools, kSanitizers, kPoints, kFiles, kCount };

// Memory that all processes of the program share, at one address, and that is put back before each schedule. Pointers
// within it are fine; vtables and pointers into one process are not.
class Heap {
 public:
  static constexpr size_t kBytes = size_t{32} << 30;

  // Aligned to 16, and not zeroed. Null when the heap is full.
  void* allocate(size_t bytes);
  void release(void* block, size_t bytes);

  // The tenant's one T, made at first use.
  template <class T, class... Args>
  T& root(Tenant tenant, Args&... args) {
    void*& slot = books_.roots[static_cast<int>(tenant)];
    if (slot == nullptr) slot = new (allocate(sizeof(T))) T(args...);
    return *static_cast<T*>(slot);
  }

  // The same, or null if it has not been made. Whoever has mapped the heap elsewhere says where its tenants see it.
  template <class T>
  T* find_root(Tenant tenant, const Heap* home = nullptr) const {
    const auto root = reinterpret_cast<uintptr_t>(books_.roots[static_cast<int>(tenant)]);
    const uintptr_t shift = home == nullptr ? 0 : reinterpret_cast<uintptr_t>(this) - reinterpret_cast<uintptr_t>(home);
    return root == 0 ? nullptr : reinterpret_cast<T*>(root + shift);
  }

  size_t used() const { return books_.used; }
  void copy_from(const Heap& other);

 private:
  struct Books {
    size_t used;
    void* roots[static_cast<int>(Tenant::kCount)];
    void* free_lists[36];  // By the logarithm of the size.
  } books_;
  alignas(16) std::byte bytes_[kBytes];
};

}  // namespace rankle::world
