// A call of a function that CUDA itself provides.
#pragma once

#include <algorithm>

#include "gpu/ptx/memory.h"

namespace rankle::ptx {

inline constexpr size_t kLargestOutput = 1 << 20;  // CUDA's default buffer for printf.

// One thread's view of a call.
class Call {
 public:
  Call(Step& step, const Instruction& instruction, uint32_t lane)
      : step_(step), site_(step.machine.code.calls[instruction.immediate]), lane_(lane) {}

  template <class T = uint64_t>
  T argument(size_t index) const {
    T value{};
    const Slot slot = site_.arguments[index];
    std::copy_n(bytes_of(slot), std::min<size_t>(slot.size, sizeof value), reinterpret_cast<std::byte*>(&value));
    return value;
  }
  void set_result(uint64_t value) const {
    if (site_.results.empty()) return;
    std::memcpy(bytes_of(site_.results[0]), &value, std::min<size_t>(site_.results[0].size, sizeof value));
  }
  template <class T>
  T read(uint64_t address) const {
    return load<T>(Accessor(step_, Space::kGeneric, Access::kRead, sizeof(T)).locate(lane_, address));
  }
  void write(uint64_t address, uint64_t value) const {
    Accessor accessor(step_, Space::kGeneric, Access::kWrite, sizeof value);
    accessor.store(accessor.locate(lane_, address), value);
  }
  std::string string(uint64_t address, size_t longest = kLargestOutput) const {
    if (address == 0) return "(null)";
    Accessor accessor(step_, Space::kGeneric, Access::kRead, 1);
    std::string text;
    while (text.size() < longest) {
      const char c = load<char>(accessor.locate(lane_, address++));
      if (c == '\0') break;
      text += c;
    }
    return text;
  }
  Machine& machine() const { return step_.machine; }
  [[noreturn]] void stop(Status status, std::string what) const { throw Stop{status, std::move(what), lane_}; }

 private:
  std::byte* bytes_of(Slot slot) const { return step_.warp.stack(lane_) + step_.frame.local_begin + slot.offset; }

  Step& step_;
  const CallSite& site_;
  uint32_t lane_;
};

}  // namespace rankle::ptx
