// Feeds any bytes to the readers of fat binaries, cubins and PTX, and briefly runs the kernels that they find.
#include "gpu/ptx/ptx.h"

using namespace rankle::ptx;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr uint64_t kLargestGlobals = 1 << 20;
  Module module(data, size);
  if (module.globals_bytes() > kLargestGlobals) return 0;
  std::vector<std::byte> globals(module.globals_bytes());
  module.initialize_globals(globals.data());

  // Every parameter that is a pointer points to this buffer.
  std::vector<uint64_t> buffer(512);
  const auto address = reinterpret_cast<uint64_t>(buffer.data());
  const Range whole{address, address + buffer.size() * sizeof(uint64_t)};
  const std::vector<uint64_t> parameters(64, address);
  const auto find = [&](uint64_t at) {
    return at >= whole.begin && at < whole.end ? std::optional(whole) : std::nullopt;
  };
  for (const Kernel& kernel : module.kernels()) {
    Execution(module, kernel, {{2}, {40}, 256, std::as_bytes(std::span(parameters)), globals.data(), find, 0, 300})
        .run();
  }
  return 0;
}
