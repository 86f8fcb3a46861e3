// Where every process of the program maps what it shares with the explorer.
#pragma once

#include <cstdint>

namespace rankle::protocol {

// Inside the application's part of the address space under both ThreadSanitizer and AddressSanitizer.
constexpr uintptr_t kWorldAddress = 0x7e90'0000'0000;
constexpr uintptr_t kKnowledgeAddress = 0x7ee0'0000'0000;

}  // namespace rankle::protocol
