// Finds the code in what a program hands to CUDA: a fat binary or its wrapper, a cubin, or PTX text.
#pragma once

#include <string>
#include <vector>

#include "gpu/ptx/ptx.h"

namespace rankle::ptx {

struct CubinVariable {
  std::string name;
  uint64_t size = 0;
  std::string initial;
};

// PTX, and what machine code without any says of its kernels and variables.
struct Image {
  std::string ptx;  // Units that were compiled separately follow each other. Each starts with `.version`.
  std::vector<Kernel> kernels;
  std::vector<CubinVariable> variables;
};

// These throw Malformed.
Image read_image(const void* image, size_t size);
Image read_cubin(std::string_view bytes);

}  // namespace rankle::ptx
