// A module and some device memory, for tests and benchmarks.
#pragma once

#include <algorithm>
#include <cstring>
#include <list>
#include <stdexcept>

#include "gpu/ptx/ptx.h"

namespace rankle::ptx::testing {

struct Shape {
  Dim3 grid, block;
  uint32_t shared_bytes = 0;
};

template <class T>
Range range_of(std::span<T> data) {
  const auto begin = reinterpret_cast<uint64_t>(data.data());
  return {begin, begin + data.size_bytes()};
}

class Device {
 public:
  explicit Device(std::string image) : image_(std::move(image)), module_(image_.data(), image_.size()) {
    globals_ = allocate<std::byte>(module_.globals_bytes()).data();
    module_.initialize_globals(globals_);
  }

  Module& module() { return module_; }
  uint64_t instruction_limit = Launch().instruction_limit;

  template <class T>
  std::span<T> allocate(size_t count) {
    std::vector<Page>& pages = storage_.emplace_back(count * sizeof(T) / sizeof(Page) + 2);
    const std::span<T> data(reinterpret_cast<T*>(pages.data()), count);
    live_.push_back(range_of(data));
    return data;
  }

  // Element i is make(i).
  template <class Make>
  auto generate(size_t count, Make make) {
    const auto data = allocate<decltype(make(0))>(count);
    for (size_t index = 0; index < count; ++index) data[index] = make(static_cast<int>(index));
    return data;
  }

  template <class T>
  void free(std::span<T> data) {
    std::erase(live_, range_of(data));
  }

  template <class T>
  T& variable(std::string_view name) {
    return *reinterpret_cast<T*>(globals_ + module_.find_variable(name)->offset);
  }

  // A span is passed as a pointer.
  template <class... Arguments>
  Execution start(std::string_view name, Shape shape, const Arguments&... arguments) {
    const Kernel* kernel = module_.find_kernel(name);
    if (!kernel) throw std::logic_error(std::string("no kernel ").append(name).append(" ").append(module_.error()));
    std::vector<std::byte> bytes(kernel->parameter_bytes);
    [[maybe_unused]] size_t index = 0;
    (store(bytes, kernel->parameters.at(index++), arguments), ...);
    const auto find = [this](uint64_t address) -> std::optional<Range> {
      for (const Range& range : live_) {
        if (address >= range.begin && address < range.end) return range;
      }
      return std::nullopt;
    };
    return {
        module_, *kernel, {shape.grid, shape.block, shape.shared_bytes, bytes, globals_, find, 0, instruction_limit}};
  }

  template <class... Arguments>
  Result launch(std::string_view name, Shape shape, const Arguments&... arguments) {
    return start(name, shape, arguments...).run();
  }

  // For a launch that must succeed.
  template <class... Arguments>
  Result run(std::string_view name, Shape shape, const Arguments&... arguments) {
    Result result = launch(name, shape, arguments...);
    if (result.status != Status::kOk) throw std::logic_error(result.message);
    return result;
  }

 private:
  struct alignas(kGlobalsAlignment) Page {
    std::byte bytes[kGlobalsAlignment];
  };

  template <class T>
  static void store(std::vector<std::byte>& bytes, Parameter parameter, const T& value) {
    if (parameter.size != sizeof value) throw std::logic_error("an argument has the wrong size");
    std::memcpy(&bytes[parameter.offset], &value, sizeof value);
  }
  template <class T>
  static void store(std::vector<std::byte>& bytes, Parameter parameter, const std::span<T>& data) {
    store(bytes, parameter, range_of(data).begin);
  }

  std::string image_;
  Module module_;
  std::list<std::vector<Page>> storage_;
  std::vector<Range> live_;
  std::byte* globals_ = nullptr;
};

// A module with one kernel `k(out)`. %out holds its parameter and %t the thread's x index.
inline std::string module_with(std::string_view body) {
  return std::string(R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 out) {
  .reg .pred %p<4>;
  .reg .b16 %h<4>;
  .reg .b32 %r<4>, %t;
  .reg .b64 %d<4>, %out;
  ld.param.u64 %out, [out];
  mov.u32 %t, %tid.x;
)")
      .append(body)
      .append("\n}\n");
}

}  // namespace rankle::ptx::testing
