// Decodes a kernel with every function that it can reach, and lays out their shared memory and constants.
#pragma once

#include <set>

#include "gpu/ptx/program.h"

namespace rankle::ptx {

class Linker {
 public:
  explicit Linker(const Program& program) : program_(program) {}

  Executable link(uint32_t kernel);

  // For the decoder.
  const Program& program() const { return program_; }
  Executable& output() { return output_; }
  Row constant(uint64_t bits);
  void require(uint32_t function);
  void require_all_functions();
  uint64_t shared_offset(const Declaration& variable);
  void align_dynamic_shared(uint64_t alignment);

 private:
  const Program& program_;
  Executable output_;
  std::vector<uint32_t> pending_;
  std::set<uint32_t> required_;
  std::unordered_map<uint64_t, Row> constants_;
  std::map<const char*, uint64_t> shared_offsets_;  // By where the name stands in the text, since scopes reuse names.
  uint64_t shared_bytes_ = 0;
  uint64_t dynamic_alignment_ = 16;
};

}  // namespace rankle::ptx
