#pragma once

#include <cstdint>

namespace rankle::runtime {

constexpr uintptr_t kPageSize = 4096;

constexpr uintptr_t page_of(uintptr_t address) { return address & ~(kPageSize - 1); }
constexpr uintptr_t round_up_to_page(uintptr_t address) { return page_of(address + kPageSize - 1); }

struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  uintptr_t size() const { return end - begin; }
  bool empty() const { return begin >= end; }
  bool holds(uintptr_t address) const { return address >= begin && address < end; }
  bool operator==(const AddressRange&) const = default;
};

}  // namespace rankle::runtime
