#include "world/heap.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace rankle::world {
namespace {

int size_class(size_t bytes) { return static_cast<int>(std::bit_width(std::max<size_t>(bytes, 16) - 1)); }

}  // namespace

void* Heap::allocate(size_t bytes) {
  if (bytes > kBytes) return nullptr;
  void*& free_list = books_.free_lists[size_class(bytes)];
  if (void* block = free_list) {
    free_list = *static_cast<void**>(block);
    return block;
  }
  const size_t size = size_t{1} << size_class(bytes);
  if (size > kBytes - books_.used) return nullptr;
  books_.used += size;
  return bytes_ + books_.used - size;
}

void Heap::release(void* block, size_t bytes) {
  void*& free_list = books_.free_lists[size_class(bytes)];
  *static_cast<void**>(block) = free_list;
  free_list = block;
}

void Heap::copy_from(const Heap& other) {
  if (books_.used == 0 && other.books_.used == 0) return;
  books_ = other.books_;
  std::memcpy(bytes_, other.bytes_, books_.used);
}

}  // namespace rankle::world
