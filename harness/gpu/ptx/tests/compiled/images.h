// Reads what the build compiled from this folder.
#pragma once

#include <fstream>
#include <iterator>
#include <string>

namespace rankle::ptx::testing {

inline std::string image_named(const std::string& name) {
  std::ifstream file(RANKLE_PTX_IMAGES "/" + name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace rankle::ptx::testing
