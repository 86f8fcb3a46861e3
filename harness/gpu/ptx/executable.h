// A kernel and the functions that it can call, decoded for execution.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rankle::ptx {

inline constexpr uint32_t kWarpSize = 32;

// One bit for each thread (lane) of a warp.
using Mask = uint32_t;

// One register in every lane. Bits above the register's width mean nothing; a predicate is the lowest bit.
struct alignas(64) Lanes : std::array<uint64_t, kWarpSize> {};

// An operand: a register of the current function, or with kConstantRow an entry of Executable::constants.
using Row = uint32_t;
inline constexpr Row kConstantRow = 1U << 31;

// Generic addresses of what is not global memory lie where no process can map anything.
inline constexpr uint64_t kWindowBytes = uint64_t{1} << 32;
inline constexpr uint64_t kSharedWindow = 0xffff'f100'0000'0000;
inline constexpr uint64_t kLocalWindow = kSharedWindow + kWindowBytes;
inline constexpr uint64_t kParameterWindow = kLocalWindow + kWindowBytes;
inline constexpr uint64_t kFunctionWindow = kParameterWindow + kWindowBytes;

struct Step;
struct Instruction;
using Handler = void (*)(Step&, const Instruction&);

// What an instruction does to the flow of control, and the rows that the warp then reads.
enum class Control : uint8_t {
  kNone,
  kClock,         // `run` reads the warp's clock, which is otherwise brought up to date only at a transfer.
  kPausePoint,    // Follows each atomic or volatile access.
  kBranch,        // To `immediate` where rows[0] differs from `variant`.
  kCall,          // Call site `immediate`; rows[0] is the function's address.
  kReturn,        //
  kExit,          //
  kBarrier,       // rows: result, barrier, thread count or 0, predicate. `variant` is a BarrierKind.
  kWarpExchange,  // rows: result, member mask, value offered. `run` is called once all members have arrived.
};

enum class BarrierKind : uint8_t { kSync, kArrive, kCount, kAll, kAny };

// One step of a PTX instruction. Most instructions are one step; rare ones are built from several.
struct Instruction {
  Handler run = nullptr;
  Handler inner = nullptr;  // For handlers that wrap another.
  uint64_t immediate = 0;
  std::array<Row, 9> rows{};  // The destination comes first.
  uint32_t location = 0;      // In Executable::locations.
  uint32_t variant = 0;
  Control control = Control::kNone;
  // One step of each PTX instruction counts it, with the invariants that stood beside it.
  uint32_t issued = 0, issue_cycles = 0;
  // Their sums over the steps before this one, which may wrap.
  uint32_t issued_before = 0, cycles_before = 0;
};

// A parameter or result, in the local memory of a function's frame.
struct Slot {
  uint32_t offset = 0, size = 0;
};

struct CallSite {
  std::vector<Slot> arguments, results;
};

struct Function {
  uint32_t entry = 0;
  uint32_t rows = 0;
  uint32_t local_bytes = 0;
  uint32_t local_alignment = 16;
  std::vector<Slot> parameters, results;
};

struct Location {
  std::string_view file;
  uint64_t line = 0;
};

class Program;

struct Executable {
  const Program* program = nullptr;
  uint32_t kernel = 0;
  std::map<uint32_t, Function> functions;  // By index in the module.
  std::vector<Instruction> instructions;
  std::vector<Instruction> invariants;  // See invariants.h.
  std::vector<Lanes> constants;
  std::vector<CallSite> calls;
  std::vector<std::vector<Row>> row_lists;  // For instructions with more operands than Instruction::rows holds.
  std::vector<Location> locations{1};
  std::vector<std::string> not_modelled;
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_offset = 0;
};

}  // namespace rankle::ptx
