// The second opinion: litmus_relacy TEXT prints the outcomes that Relacy reaches.
#include <cstdio>
#include <iostream>

#include "atomics/litmus.h"
// It redefines the standard library's names, so it comes last.
#include <relacy/relacy.hpp>

namespace {

const Litmus* litmus;

struct Test : rl::test_suite<Test, 4> {
  rl::atomic<int> objects[2];
  char outcome[8] = {};

  void before() {  // NOLINT(bugprone-derived-method-shadowing-base-method): that is how Relacy calls it.
    for (auto& object : objects) object.store(0, rl::mo_relaxed, $);
  }

  void thread(unsigned index) {
    if (index >= litmus->threads.size()) return;
    for (const Instruction& instruction : litmus->threads[index]) {
      const rl::memory_order order = instruction.order == "rlx"   ? rl::mo_relaxed
                                     : instruction.order == "acq" ? rl::mo_acquire
                                     : instruction.order == "rel" ? rl::mo_release
                                                                  : rl::mo_seq_cst;
      rl::atomic<int>& object = objects[instruction.object];
      if (instruction.operation == 'W') object.store(instruction.value, order, $);
      if (instruction.operation == 'R') outcome[instruction.result] = '0' + object.load(order, $);
      if (instruction.operation == 'U') outcome[instruction.result] = '0' + object.fetch_add(2, order, $);
      if (instruction.operation == 'F') rl::atomic_thread_fence(order, $);
    }
  }

  void after() const { std::puts(outcome); }
};

}  // namespace

int main(int /*argc*/, char** argv) {
  static const Litmus parsed(argv[1]);
  litmus = &parsed;
  rl::test_params parameters;
  parameters.iteration_count = 20'000;
  parameters.output_stream = parameters.progress_stream = &std::cerr;
  return rl::simulate<Test>(parameters) ? 0 : 1;
}
