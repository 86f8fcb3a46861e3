// Runs the blocks of a launch, and notices when they only wait.
//
// Blocks run one after another, in order. While one polls memory, later ones start beside it, as many as the device
// holds, so that grid-wide barriers work. If memory stays the same and the threads' state repeats, nothing in the
// kernel can end the wait. A loop that backs off by the clock repeats too once the clock is held still.
#pragma once

#include <list>

#include "gpu/ptx/block.h"

namespace rankle::ptx {

class Grid {
 public:
  // Throws Malformed if no device could make this launch.
  Grid(const Executable& code, const Kernel& kernel, Launch launch, uint64_t globals_bytes);

  Result run(uint64_t waited_ns);

 private:
  // Brent's method for finding a cycle, on fingerprints.
  struct Repetition {
    uint64_t quiet_rounds = 0, polling_rounds = 0, samples = 0;
    uint64_t fingerprint = 0, global_reads = 0;
  };
  struct Resident {
    Resident(Machine& machine, uint64_t number, SpareStorage& spare) : block(machine, number, spare) {}
    Block block;
    uint64_t cycles_counted = 0;
  };

  void run_to_end();
  void run_round();
  void note_polling_round(Repetition& repetition);
  bool start_block();
  bool state_repeats(Repetition& repetition) const;
  void count(Resident& resident);

  std::string name_;
  Machine machine_;
  uint64_t blocks_ = 0, started_ = 0;
  uint64_t rounds_to_spin_ = 256;  // Before it gives way. This doubles, so a long loop takes few steps.
  uint32_t blocks_per_multiprocessor_ = 0;
  SpareStorage spare_;
  std::list<Resident> resident_;
};

// "kernel NAME", with the name as the programmer wrote it.
std::string describe_kernel(const std::string& mangled);

}  // namespace rankle::ptx
