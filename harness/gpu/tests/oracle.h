// Random GPU programs, and what they can do, found by visiting every state of a machine that has no clocks.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace rankle::gpu::tests {

// Each GPU has one host thread, one buffer of kCells cells, kStreams streams and kEvents events.
constexpr int kCells = 6;
constexpr int kSpan = 2;     // Every access covers this many cells.
constexpr int kStreams = 4;  // The legacy stream, a blocking one, and two non-blocking ones.
constexpr int kEvents = 2;
constexpr int kComms = 2;

struct Instruction {
  enum Kind : uint8_t { kFill, kCopy, kRecord, kWait, kAllReduce, kSend, kRecv, kSyncStream, kSyncEvent, kSyncDevice };
  Kind kind = kFill;
  int gpu = 0;
  int stream = 0;
  int event = 0;
  int comm = 0;
  int peer = 0;
  int reads = -1;  // The first cell.
  int writes = -1;
};

struct Program {
  int gpus = 0;
  std::vector<Instruction> instructions;  // Each thread's, in order.
};

Program random_program(uint64_t seed);
std::string to_string(const Program& program);

struct Possibilities {
  std::set<std::pair<size_t, size_t>> races;  // Instructions that can touch a cell at the same moment, one writing it.
  bool can_hang = false;
};

Possibilities explore(const Program& program);

}  // namespace rankle::gpu::tests
