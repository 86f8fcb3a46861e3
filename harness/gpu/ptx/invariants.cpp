#include "gpu/ptx/invariants.h"

#include <unordered_set>

namespace rankle::ptx {
namespace {

void count_with(Instruction& neighbour, const Instruction& removed) {
  neighbour.issued += removed.issued;
  neighbour.issue_cycles += removed.issue_cycles;
}

// A removed step still takes its time, as part of a neighbour that always runs with it. One that has none stays.
void remove_steps(std::vector<Instruction>& code, const std::vector<bool>& is_removed) {
  std::vector<bool> is_target(code.size());
  for (const Instruction& instruction : code) {
    if (instruction.control == Control::kBranch) is_target[instruction.immediate] = true;
  }
  std::vector<Instruction> kept;
  std::vector<uint32_t> places(code.size());
  bool follows_plainly = false;
  for (size_t index = 0; index < code.size(); ++index) {
    places[index] = kept.size();
    follows_plainly &= !is_target[index];
    if (is_removed[index] && follows_plainly) {
      count_with(kept.back(), code[index]);
    } else if (is_removed[index] && !is_target[index + 1]) {
      count_with(code[index + 1], code[index]);
    } else {
      follows_plainly = kept.emplace_back(code[index]).control == Control::kNone;
    }
  }
  for (Instruction& instruction : kept) {
    if (instruction.control == Control::kBranch) instruction.immediate = places[instruction.immediate];
  }
  code = std::move(kept);
}

}  // namespace

void Invariants::forget_from(size_t instruction) {
  while (!candidates_.empty() && candidates_.back().instruction >= instruction) candidates_.pop_back();
}

void Invariants::hoist(Executable& executable) {
  std::vector<bool> is_removed(executable.instructions.size());
  std::unordered_set<Row> known;
  for (const Candidate& candidate : candidates_) {
    const Instruction& instruction = executable.instructions[candidate.instruction];
    const Row row = instruction.rows[candidate.slot];
    if (writes_[row] != 1 || ((candidate.source & kConstantRow) == 0 && !known.contains(candidate.source))) continue;
    known.insert(row);
    is_removed[candidate.instruction] = true;
    executable.invariants.push_back(instruction);
  }
  remove_steps(executable.instructions, is_removed);
}

}  // namespace rankle::ptx
