// Light runs of a ThreadSanitizer build. The sanitizer never starts: its functions lead to a race screen and to the C
// library, so the process can be restored in place. The steps are the same, and the explorer has the real sanitizer
// judge every schedule that is not a clean pass.
#pragma once

#include <string_view>

#include "runtime/base/elf.h"
#include "runtime/base/syscall.h"
#include "runtime/core/steps.h"
#include "world/race_screen.h"

namespace rankle::runtime::sanitizers::light {

using world::RaceScreen;

void attach(const Module& sanitizer);

// screen.cpp
void start_screen();
RaceScreen& screen();
void check(uintptr_t address, size_t size, uint8_t kind, uintptr_t site);
void note_spawn(ActorId child);
void note_join(ActorId ended);
// Leads to `function`, whose use of memory only the sanitizer knows. A schedule that calls it in company is suspect.
uintptr_t unchecked(uintptr_t function, uintptr_t near);
[[noreturn]] void give_up();

// What takes the place of the sanitizer's function, or 0.
// accesses.cpp: for a name that began with "__tsan_".
uintptr_t access_hook(std::string_view name);
// calls.cpp: for a function of the C library or the C++ ABI. `real` is the one that the sanitizer would have called.
uintptr_t call_hook(std::string_view name, uintptr_t real);

}  // namespace rankle::runtime::sanitizers::light
