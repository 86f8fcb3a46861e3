// Runs CUDA kernels from their PTX on the host.
//
// Device memory is ordinary memory of this process, so a device pointer is a host address. Nothing here makes a system
// call (the heap is used), takes a lock, or lets an exception out. A module must be used by one thread at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rankle::ptx {

// ---- Modules

struct Parameter {
  uint32_t offset = 0;  // In the launch's parameter bytes.
  uint32_t size = 0;
};

// What is known of a kernel without decoding its instructions.
struct Kernel {
  std::string name;  // Mangled.
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t max_threads = 0;  // Per block, from __launch_bounds__; 0 if there is no such limit.
  bool has_ptx = false;      // False for a kernel that is known from machine code alone.
};

// A __device__, __constant__ or __managed__ variable.
struct Variable {
  std::string name;
  uint64_t offset = 0;  // In the module's globals.
  uint64_t size = 0;
};

struct Resources {
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;
  // What the PTX was compiled for, such as 80. CUB picks its launch shapes from cudaFuncAttributes::ptxVersion.
  uint32_t architecture = 0;
  std::string unsupported;  // Why no launch can start (no PTX, malformed PTX), or empty.
};

inline constexpr size_t kUnknownSize = SIZE_MAX;
inline constexpr size_t kGlobalsAlignment = 256;

class Program;

class Module {
 public:
  // `image` is what __cudaRegisterFatBinary or cuModuleLoadData receives: a fat binary or its wrapper, a cubin, or PTX
  // text (which ends at a NUL if `size` is unknown). This only stores the pointer: the image is decompressed and
  // indexed by the first other call and must stay valid until then. Kernels are decoded at their first use.
  explicit Module(const void* image, size_t size = kUnknownSize) noexcept;
  Module(Module&&) noexcept;
  Module& operator=(Module&&) noexcept;
  ~Module();

  // Empty unless the image is malformed. An image with machine code alone is well formed: its kernels lack `has_ptx`.
  const std::string& error() noexcept;

  // Pointers and spans stay valid as long as the module, moved or not.
  std::span<const Kernel> kernels() noexcept;
  const Kernel* find_kernel(std::string_view name) noexcept;
  const Variable* find_variable(std::string_view name) noexcept;
  Resources resources(const Kernel& kernel) noexcept;

  // The caller owns the variables' storage, one copy per device: `globals_bytes()` (maybe 0) at kGlobalsAlignment.
  uint64_t globals_bytes() noexcept;
  void initialize_globals(void* globals) noexcept;

 private:
  friend class Execution;
  Program& program() noexcept;

  const void* image_;
  size_t size_;
  std::unique_ptr<Program> program_;
};

// ---- Launches

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;
};

// The bytes [begin, end).
struct Range {
  uint64_t begin = 0, end = 0;
  bool operator==(const Range&) const = default;
};

// The live allocation that holds an address and that the kernel may use, if any. Answers are cached during one `run`.
using AllocationLookup = std::function<std::optional<Range>(uint64_t address)>;

// The device that durations assume. A virtual GPU reports the same figures as its properties.
struct DeviceModel {
  static constexpr uint32_t kMultiprocessors = 8;
  static constexpr uint32_t kThreadsPerMultiprocessor = 2048;
  static constexpr uint32_t kBlocksPerMultiprocessor = 32;
  static constexpr uint32_t kSharedBytesPerMultiprocessor = 228 * 1024;
  static constexpr uint32_t kClockKilohertz = 1'000'000;  // So clock64() counts nanoseconds.
};

// What malloc and free use on the device. `find_allocation` must know the blocks.
struct Heap {
  std::function<uint64_t(uint64_t bytes)> allocate;  // 0 if there is no room.
  std::function<bool(uint64_t address)> release;     // False if no live block starts there.
};

struct Launch {
  Dim3 grid, block;
  uint32_t dynamic_shared_bytes = 0;
  std::span<const std::byte> parameters;  // Laid out as Kernel::parameters says. Copied by Execution's constructor.
  void* globals = nullptr;                // This device's copy of the module's variables. Needs no lookup.
  AllocationLookup find_allocation;
  uint64_t start_ns = 0;  // Virtual time, for %globaltimer and clock64().
  // Counted in instructions issued for a warp. The default is about a minute of real time.
  uint64_t instruction_limit = 1'000'000'000;
  Heap heap;
  // Asked after each atomic or volatile access to global memory: whether `run` should end there with kPaused. If it is
  // empty, the kernel gives way only while its whole state repeats, and never with kSpinning.
  std::function<bool(uint64_t address, bool writes)> pauses_after;
};

enum class Status : uint8_t {
  kOk,
  kFault,        // An access to freed, out-of-bounds or misaligned memory, or a stack overflow.
  kAssert,       // A failed assert().
  kTrap,         // __trap().
  kUnsupported,  // No PTX, or a thread reached an instruction that is not modelled. The message names it.
  kWaiting,      // Every unfinished thread polls global memory. Run again once something else may have changed it.
  kSpinning,     // The same, but it also counts or computes, so it may end by itself.
  kPaused,       // Launch::pauses_after asked for it. Time and instructions are counted by a later `run`.
  kNeverEnds,    // A barrier that cannot complete, or a loop that changes nothing and reads no memory.
  kTooLong,      // `instruction_limit` was reached. The kernel may or may not be at fault.
};

// Work that a kernel has queued from the device: another kernel, or a copy if `kernel` is empty.
struct Child {
  std::string_view kernel;
  Dim3 grid, block;
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;
  Range from, to;
  bool is_tail = false;  // It starts when the kernel and its other children have ended.
};

struct Result {
  Status status = Status::kOk;
  std::string message;         // One line with the kernel, the block and thread, and the source line if it is known.
  uint64_t fault_address = 0;  // For kFault in global memory, so that the caller can add what was freed there.
  // Global memory touched by this `run`, each sorted and merged. Atomic, volatile, acquire and release accesses are
  // in `atomics` alone if they write, and in `atomic_reads` alone if they do not.
  std::vector<Range> reads, writes, atomics, atomic_reads;
  std::string output;        // What printf wrote.
  uint64_t duration_ns = 0;  // Of this `run`. Positive, and the same for the same work.
  uint64_t thread_instructions = 0;
  std::vector<Child> children;
  bool read_clock = false;
  bool used_heap = false;
};

class Grid;

// One launch of a kernel. The module must outlive it.
class Execution {
 public:
  Execution(Module& module, const Kernel& kernel, Launch launch) noexcept;
  Execution(Execution&&) noexcept;
  Execution& operator=(Execution&&) noexcept;
  ~Execution();

  // Runs as far as possible; writes take effect at once. It may be called again after kWaiting, kSpinning and
  // kPaused. The kernel's clock first moves on by `waited_ns`.
  Result run(uint64_t waited_ns = 0) noexcept;

 private:
  std::unique_ptr<Grid> grid_;
  std::string refusal_;
};

// The PTX in an image, for linking: the texts of several, one after another, are an image too. Nothing if the image is
// malformed, and empty if it has machine code alone.
std::optional<std::string> extract_ptx(const void* image, size_t size) noexcept;

// How many blocks of this shape fit on one multiprocessor at once, for the occupancy calls.
uint32_t resident_blocks(uint32_t threads_per_block, uint32_t shared_bytes) noexcept;

}  // namespace rankle::ptx
