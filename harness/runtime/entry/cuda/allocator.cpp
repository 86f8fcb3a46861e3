// The library's own `new` and `malloc`, which nobody else sees. A finding's detailed rerun allocates more here than its
// first run did; with libc's, that would move the program's objects, and a program that orders them by address would
// differ.
#include <cstring>

#include "gpu/memory.h"
#include "world/heap.h"

namespace {

using rankle::world::Heap;
namespace platform = rankle::gpu::platform;

struct alignas(16) Header {
  size_t bytes;
};

constexpr size_t kLargeBytes = size_t{4} << 20;

Heap& heap() {
  static Heap* one = nullptr;
  if (one == nullptr) one = reinterpret_cast<Heap*>(platform::reserve(sizeof(Heap)));
  return *one;
}

}  // namespace

void* operator new(size_t size) {
  const size_t bytes = size + sizeof(Header);
  void* block = size < Heap::kBytes ? heap().allocate(bytes) : nullptr;
  if (block == nullptr) platform::lose_control("the virtual GPUs ran out of memory for their own records");
  return new (block) Header{bytes} + 1;
}

void operator delete(void* pointer) noexcept {
  if (pointer == nullptr) return;
  Header* header = static_cast<Header*>(pointer) - 1;
  const size_t bytes = header->bytes;
  if (bytes >= kLargeBytes) {
    using rankle::gpu::kPageBytes;
    const uint64_t first_page = (reinterpret_cast<uint64_t>(pointer) / kPageBytes + 1) * kPageBytes;
    platform::discard(first_page, (bytes / kPageBytes - 2) * kPageBytes);
  }
  heap().release(header, bytes);
}

void operator delete(void* pointer, size_t) noexcept { operator delete(pointer); }

// The block's own address lies just before the aligned one.
void* operator new(size_t size, std::align_val_t alignment) {
  const auto step = static_cast<uintptr_t>(alignment);
  void* block = operator new(size + step);
  auto** aligned = reinterpret_cast<void**>((reinterpret_cast<uintptr_t>(block) + step) & -step);
  aligned[-1] = block;
  return aligned;
}

void operator delete(void* pointer, std::align_val_t) noexcept {
  if (pointer != nullptr) operator delete(static_cast<void**>(pointer)[-1]);
}

void operator delete(void* pointer, size_t, std::align_val_t alignment) noexcept {
  operator delete(pointer, alignment);
}

// For the C code that is linked in, such as the demangler.
extern "C" void* malloc(size_t size) noexcept { return operator new(size); }

extern "C" void free(void* pointer) noexcept { operator delete(pointer); }

extern "C" void* calloc(size_t count, size_t size) noexcept {
  return std::memset(operator new(count* size), 0, count * size);
}

extern "C" void* realloc(void* pointer, size_t size) noexcept {
  void* moved = operator new(size);
  if (pointer != nullptr)
    std::memcpy(moved, pointer, std::min(size, (static_cast<Header*>(pointer) - 1)->bytes - sizeof(Header)));
  operator delete(pointer);
  return moved;
}

extern "C" void* aligned_alloc(size_t alignment, size_t size) noexcept {
  if (alignment > alignof(Header)) platform::lose_control("rankle has a bug: the virtual GPUs need aligned memory");
  return operator new(size);
}
