// Registers of a kernel that are set once, to a value that is the same in the whole launch: parameters, numbers and
// copies of those. Warps hand their registers on, so the steps that set these are taken out of the code and run only on
// new ones.
#pragma once

#include <unordered_map>

#include "gpu/ptx/executable.h"

namespace rankle::ptx {

class Invariants {
 public:
  struct Candidate {
    size_t instruction;
    uint32_t slot;              // Of the row that it sets.
    Row source = kConstantRow;  // It is invariant if this is.
  };

  // For each mention of a named register as a destination.
  void note_written(Row row) { ++writes_[row]; }
  void propose(const Candidate& candidate) { candidates_.push_back(candidate); }
  void forget_from(size_t instruction);

  // The executable holds the kernel's code and nothing else yet.
  void hoist(Executable& executable);

 private:
  std::unordered_map<Row, uint32_t> writes_;
  std::vector<Candidate> candidates_;  // In the order of the code.
};

}  // namespace rankle::ptx
