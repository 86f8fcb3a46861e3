#include "gpu/ptx/linker.h"

#include <utility>

#include "gpu/ptx/bytes.h"
#include "gpu/ptx/decoder.h"

namespace rankle::ptx {

Executable Linker::link(uint32_t kernel) {
  output_.program = &program_;
  output_.kernel = kernel;
  require(kernel);
  while (!pending_.empty()) {
    const uint32_t index = pending_.back();
    pending_.pop_back();
    output_.functions[index] = Decoder(*this, program_.functions()[index]).decode();
  }
  if (shared_bytes_ > DeviceModel::kSharedBytesPerMultiprocessor) throw Malformed("it declares too much shared memory");
  output_.instructions.emplace_back();
  uint32_t issued = 0, cycles = 0;
  for (Instruction& instruction : output_.instructions) {
    instruction.issued_before = std::exchange(issued, issued + instruction.issued);
    instruction.cycles_before = std::exchange(cycles, cycles + instruction.issue_cycles);
  }
  output_.static_shared_bytes = shared_bytes_;
  output_.dynamic_shared_offset = align_up(shared_bytes_, dynamic_alignment_);
  return std::move(output_);
}

Row Linker::constant(uint64_t bits) {
  const auto [entry, is_new] = constants_.try_emplace(bits, kConstantRow | output_.constants.size());
  if (is_new) output_.constants.emplace_back().fill(bits);
  return entry->second;
}

void Linker::require(uint32_t function) {
  if (required_.insert(function).second) pending_.push_back(function);
}

void Linker::require_all_functions() {
  for (uint32_t index = 0; index < program_.functions().size(); ++index) {
    const FunctionText& function = program_.functions()[index];
    if (!function.is_kernel) require(index);
  }
}

uint64_t Linker::shared_offset(const Declaration& variable) {
  const auto [entry, is_new] = shared_offsets_.try_emplace(variable.name.data());
  if (is_new) entry->second = place(variable, shared_bytes_);
  return entry->second;
}

void Linker::align_dynamic_shared(uint64_t alignment) { dynamic_alignment_ = std::max(dynamic_alignment_, alignment); }

}  // namespace rankle::ptx
