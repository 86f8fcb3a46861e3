// Telling ThreadSanitizer of the order that an OpenMP runtime gives. GCC's and LLVM's are built without it.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/base/range.h"

namespace rankle::runtime::sanitizers::openmp {

// Offers one of the sanitizer's functions.
void offer(std::string_view name, AddressRange function);
// If an OpenMP runtime has been loaded since the last call.
void attach();

// Whether the access with these innermost frames is the runtime's own, through a function such as memcpy.
bool is_own_access(std::span<const uintptr_t> frames);

}  // namespace rankle::runtime::sanitizers::openmp
