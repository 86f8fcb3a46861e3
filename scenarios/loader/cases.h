// What the extension loader has to survive. Each case runs `replicas` threads, needs no GPU, and throws if it goes
// wrong. Several processes can run the same case on one cache.
#pragma once

#include "fixtures/loader/loader.h"

namespace scenarios {

// Loads `int f() {return VALUE;}` as jit_extension, and calls it.
int load_and_call(fixtures::loader::Loader& loader, const std::string& value);

// The reported script: every replica loads the same source, and multiplies its share of ten ones by f().
void load_same_source(fixtures::loader::Loader& loader, int replicas);

// Every replica loads a source that does not compile, and must get the compiler's error. Then it loads a good one.
void load_after_failed_build(fixtures::loader::Loader& loader, int replicas);

// Every replica of every rank loads its own source under the one name, and must get its own function.
void load_changed_sources(fixtures::loader::Loader& loader, int replicas);

}  // namespace scenarios
