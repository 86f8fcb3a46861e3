#pragma once

#include <cstdint>

namespace rankle::runtime::sanitizers {

bool has_thread_sanitizer();
// Whether ThreadSanitizer surely keeps none of its own state in the mapping that starts here.
bool is_program_memory(uintptr_t address);

}  // namespace rankle::runtime::sanitizers
