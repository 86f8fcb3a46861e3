// What the loader of modules shares with the linker.
#pragma once

#include "runtime/entry/cuda/handles.h"

namespace rankle::cuda {

cudaError_t read_image_file(const char* path, std::string& image);

}  // namespace rankle::cuda
