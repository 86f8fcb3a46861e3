// Runs the warps of a block in turn, and releases them from barriers.
#pragma once

#include "gpu/ptx/warp.h"

namespace rankle::ptx {

class Block {
 public:
  // A warp takes its registers from `spare` when it starts and puts them back when it exits.
  Block(Machine& machine, uint64_t number, SpareStorage& spare);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  // Gives each warp one turn, unless the launch pauses. Throws Stop.
  void run();
  bool has_finished() const { return !first_unfinished(); }
  uint64_t cycles() const;
  void add_to(Fingerprint& fingerprint) const;
  std::string position() const { return first_unfinished()->position(); }

 private:
  const Warp* first_unfinished() const;
  void release_if_complete(uint32_t index);

  const Machine& machine_;
  BlockMemory memory_;
  Barriers barriers_;
  std::vector<Warp> warps_;
  SpareStorage& spare_;
};

}  // namespace rankle::ptx
