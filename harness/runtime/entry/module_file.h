#pragma once

#include "runtime/base/elf_file.h"

namespace rankle::runtime {

// The file that a module was loaded from. One that this schedule has built lies in a private copy.
RANKLE_EXPORT ElfFile file_of(const Module& module);

}  // namespace rankle::runtime
