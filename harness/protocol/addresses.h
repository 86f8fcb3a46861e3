// Where every process of the program maps rankle's memory.
#pragma once

#include <cstdint>

namespace rankle::protocol {

// Inside the application's part of the address space under both ThreadSanitizer and AddressSanitizer.
constexpr uintptr_t kWorldAddress = 0x7e90'0000'0000;
constexpr uintptr_t kKnowledgeAddress = 0x7ee0'0000'0000;

// What each process keeps for itself lies there too, so that the program's own mappings land where they would anyway.
constexpr uintptr_t kRestorerAddress = 0x7ef0'0000'0000;
constexpr uintptr_t kKernelStateAddress = 0x7ef0'8000'0000;
constexpr uintptr_t kDecoderAddress = 0x7ef1'0000'0000;
constexpr uintptr_t kArenasAddress = 0x7ef2'0000'0000;

}  // namespace rankle::protocol
