// The scheduling points that a ThreadSanitizer build adds: atomics, and plain accesses that have raced.
#pragma once

#include <optional>
#include <string_view>

#include "runtime/arch/detour.h"

namespace rankle::runtime::sanitizers {

// What must run before the sanitizer's function of this name, if anything.
std::optional<Detour> detour_for(std::string_view function);

void load_racy_sites();
bool has_raced(uintptr_t site);

}  // namespace rankle::runtime::sanitizers
