// What the files that load modules share.
#pragma once

#include "runtime/base/elf.h"
#include "runtime/entry/cuda/handles.h"

namespace rankle::cuda {

cudaError_t read_image_file(const char* path, std::string& image);

// If the module, which has yet to start, is NVRTC.
void adapt_compiler(const runtime::Module& module, const runtime::ElfImage& file);

// The code at `site` is NVIDIA's runtime, linked in statically, which was not taken over.
[[noreturn]] void stop_at_static_runtime(uint64_t site);

}  // namespace rankle::cuda
