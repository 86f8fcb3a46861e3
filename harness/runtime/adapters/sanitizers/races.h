// Turning ThreadSanitizer's reports into findings.
#pragma once

#include <cstdint>
#include <string_view>

namespace rankle::runtime::sanitizers {

// Offers one of the sanitizer's functions. Those that make and read reports are kept.
void offer_for_reports(std::string_view name, uintptr_t function);
// False if some of them were missing.
bool take_over_reports();

// The keeper's name for the global variable at `address`, in `buffer`, or nothing.
std::string_view variable_at(uintptr_t address, char* buffer, int size);

}  // namespace rankle::runtime::sanitizers
