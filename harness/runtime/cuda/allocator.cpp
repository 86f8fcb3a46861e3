// The library's own `new`, which nobody else sees. A finding's detailed rerun allocates more here than its first run
// did; with malloc, that would move the program's objects, and a program that orders them by address would differ.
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
