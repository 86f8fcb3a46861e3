// Builds runtime/adapters/pytorch for the PyTorch that the program has loaded. PyTorch's C++ interface changes with
// each release, so it is compiled on the user's machine, once for each installation.
#pragma once

#include <functional>
#include <string>

namespace rankle::explorer {

struct Adapter {
  std::string path;
  std::string error;  // If there is none. It follows "because".
};

// `library` is the path of libtorch_cuda.so. `fallback` is a folder for when the cache cannot be used.
Adapter build_pytorch_adapter(const std::string& library, const std::string& fallback,
                              const std::function<bool()>& must_stop);

}  // namespace rankle::explorer
