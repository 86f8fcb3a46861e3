// What CUDA keeps for each process, context and thread.
//
// A call is made by one thread at a time up to its next step or wait, so nothing is locked. The entry points fill in
// Thread::origin before they call any rule.
#pragma once

#include "gpu/work.h"

namespace rankle::gpu {

struct Capture;
struct Guards;
class Memory;
namespace nccl {
struct Comm;
struct Group;
}  // namespace nccl

// In bytes. What launched graphs have had stays reserved until it is trimmed.
struct GraphMemory {
  uint64_t used = 0;
  uint64_t most_used = 0;
  uint64_t reserved = 0;
  uint64_t most_reserved = 0;
};

struct Context {
  int device = 0;  // As this process counts them.
  int gpu = 0;     // As --gpus counts them.
  bool active = false;
  bool is_timed = false;  // The program has asked for the time between two events.
  unsigned flags = 0;
  Topic topic = kNoTopic;
  Stream* legacy = nullptr;
  std::vector<Stream*> streams;  // Those that have had work.
  uint32_t streams_made = 0;
  std::vector<Context*> peers;  // Whose memory its kernels may use.
  uint64_t bytes_used = 0;
  uint64_t allocations = 0;
  GraphMemory graph_memory;
  size_t limits[8] = {1024, 1 << 20, 8 << 20, 2, 2048, 64, 0, 0};  // By cudaLimit.
  int cache_config = 0;
  std::vector<Edge> loading;  // What a strict lazy load is waiting for.
  WorkPtr barrier;            // The last cudaMemcpyPeer, which all later work follows.
  WorkPtr host_function;      // The one that is running.

  // Of NCCL's launches on this device.
  const nccl::Comm* last_comm = nullptr;
  bool shared_by_comms = false;
  WorkPtr last_launch;
  WorkPtr last_launch_start;
  WorkPtr running_launch;
};

struct Thread {
  Origin origin;
  bool per_thread_default = false;  // The call in progress was compiled for per-thread default streams.
  Stream* named_stream = nullptr;   // By the call in progress.
  bool serves_stream = false;
  bool in_host_function = false;
  Context* context = nullptr;
  std::vector<Context*> pushed_contexts;
  std::vector<Stream*> default_streams;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  Nanos device_time = 0;  // On the devices' clock, when its last wait ended.
  std::shared_ptr<nccl::Group> group;
};

struct Process {
  ProcessId owner = kNone;  // Who initialised CUDA.
  Topic topic = kNoTopic;
  std::vector<Context*> primaries;  // By device.
  std::vector<std::shared_ptr<Context>> contexts;
  std::vector<std::shared_ptr<Stream>> streams;
  std::vector<Epoch> free_slots;
  std::shared_ptr<Memory> memory;
  std::shared_ptr<Guards> guards;  // Null until there is pinned or managed memory.
  bool shares_memory = false;      // With another process, so they share their clocks too.
  uint64_t exports = 0;
  bool eager_loading = false;
  bool launches_block = false;
  std::string why_operators_need_ptx;  // If PyTorch is loaded, and its operators cannot run on the CPU.
  cudaError_t sticky_error = cudaSuccess;
  // What the host has waited for. Threads can synchronise in ways that rankle does not see, so they share one clock.
  // If two did not synchronise, another schedule has the launch before the wait, and shows the race.
  Clock clock;
  uint64_t visits = 0;
  uint32_t pending_collectives = 0;
  std::vector<ActorId> stall_watchers;                     // They wake when a collective starts.
  std::vector<std::pair<uint64_t, Nanos>> longest_stalls;  // By call site.
  std::vector<std::shared_ptr<Capture>> captures;
  uint64_t captures_begun = 0;
  uint64_t nodes_made = 0;
  std::vector<std::shared_ptr<nccl::Comm>> comms;
  uint32_t unique_ids = 0;
};

using platform::process;
using platform::thread;

inline bool strict() { return platform::settings().strict_gpu; }
// True when a schedule of the first release is replayed. The rules that came later would give it other steps.
inline bool first_edition() { return platform::settings().first_edition(); }
inline bool detailed() { return platform::settings().detailed; }

bool is_set_to(const char* variable, std::string_view value);

// Reads the environment the first time. It fails without devices, and in a child that was forked afterwards.
cudaError_t initialize();
Context& make_context(int device);
// Null if there is no such device.
Context* primary_context(int device);
// The thread's context. The runtime API makes device 0 current if there is none.
Context& current_context();
void make_current(Context& context);

// The present call, with its stack.
Origin here();
// A scheduling point of the host.
void host_step(Topic topic, Access access);
void add_evidence(std::string_view label, const Origin& origin);

// Returns from the enclosing function if `call` fails. CUDA and NCCL both have 0 for success.
#define RANKLE_TRY(call)                                           \
  do {                                                             \
    if (const auto failure = (call); failure != 0) return failure; \
  } while (false)

}  // namespace rankle::gpu
