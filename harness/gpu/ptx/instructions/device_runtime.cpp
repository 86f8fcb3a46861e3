// malloc and free, and the CUDA runtime's calls from the device, as cuda_device_runtime_api.h names them.
//
// Children run one at a time in the order of their launches. That honours every stream and event of the device, so the
// calls that make and order those have nothing to do. A call that would fail ends the launch as not modelled, so the
// last error is always success.
#include "gpu/ptx/instructions/call.h"
#include "gpu/ptx/instructions/families.h"

namespace rankle::ptx {
namespace {

constexpr uint64_t kTailStream = 3;    // cudaStreamTailLaunch
constexpr uint64_t kSomeHandle = 256;  // No named stream has it.

uint64_t allocate_block(const Call& call, uint64_t bytes) {
  Machine& machine = call.machine();
  if (!machine.launch.heap.allocate) call.stop(Status::kUnsupported, "it calls `malloc`, and the launch has no heap");
  machine.used_heap = true;
  return machine.launch.heap.allocate(bytes);
}

uint64_t allocate_or_stop(const Call& call, uint64_t bytes) {
  const uint64_t address = allocate_block(call, bytes);
  if (address != 0) return address;
  call.stop(Status::kUnsupported, "the heap is full, and errors of the runtime on the device are not modelled");
}

void release_block(const Call& call, uint64_t address) {
  if (address == 0) return;
  Machine& machine = call.machine();
  if (!machine.launch.heap.release || !machine.launch.heap.release(address)) {
    call.stop(Status::kFault, "it frees memory that was freed before, or that no kernel allocated");
  }
  machine.used_heap = true;
  machine.allocations.fill({});
}

uint64_t call_malloc(const Call& call) { return allocate_block(call, call.argument(0)); }

uint64_t call_free(const Call& call) {
  release_block(call, call.argument(0));
  return 0;
}

uint64_t call_cuda_malloc(const Call& call) {
  call.write(call.argument(0), allocate_or_stop(call, call.argument(1)));
  return 0;
}

uint64_t succeed(const Call&) { return 0; }

uint64_t make_handle(const Call& call) {
  call.write(call.argument(0), kSomeHandle);
  return 0;
}

// Returns a buffer for the kernel's arguments.
uint64_t describe_launch(const Call& call) {
  Machine& machine = call.machine();
  const Program& program = *machine.code.program;
  const uint64_t index = call.argument(0) - kFunctionWindow;
  const Kernel* kernel =
      index < program.functions().size() ? program.find_kernel(program.functions()[index].name) : nullptr;
  if (!kernel) call.stop(Status::kFault, "it launches through a pointer to no kernel of this module");
  const uint64_t buffer = allocate_or_stop(call, kernel->parameter_bytes);
  machine.described[buffer] = {kernel->name, call.argument<Dim3>(1), call.argument<Dim3>(2), call.argument<uint32_t>(3),
                               std::vector<std::byte>(kernel->parameter_bytes)};
  return buffer;
}

uint64_t launch_child(const Call& call) {
  Machine& machine = call.machine();
  const uint64_t buffer = call.argument(0);
  auto described = machine.described.extract(buffer);
  if (!described) call.stop(Status::kFault, "it launches with a buffer that cudaGetParameterBuffer did not give");
  Child& child = machine.children.emplace_back(std::move(described.mapped()));
  std::copy_n(reinterpret_cast<const std::byte*>(buffer), child.parameters.size(), child.parameters.begin());
  child.is_tail = call.argument(1) == kTailStream;
  release_block(call, buffer);
  return 0;
}

uint64_t queue_copy(const Call& call) {
  const uint64_t to = call.argument(0), from = call.argument(1), bytes = call.argument(2);
  call.machine().children.push_back(
      {.from = {from, from + bytes}, .to = {to, to + bytes}, .is_tail = call.argument(4) == kTailStream});
  return 0;
}

template <uint64_t (*kFunction)(const Call&)>
void in_each_thread(Step& step, const Instruction& instruction) {
  for_each_lane(step.mask, [&](uint32_t lane) {
    const Call call(step, instruction, lane);
    call.set_result(kFunction(call));
  });
}

struct RuntimeCall {
  std::string_view name;
  size_t arguments;
  Handler handler;
};

constexpr RuntimeCall kRuntimeCalls[] = {{"malloc", 1, in_each_thread<call_malloc>},
                                         {"free", 1, in_each_thread<call_free>},
                                         {"__cudaCDP2Malloc", 2, in_each_thread<call_cuda_malloc>},
                                         {"__cudaCDP2Free", 1, in_each_thread<call_free>},
                                         {"__cudaCDP2GetParameterBufferV2", 4, in_each_thread<describe_launch>},
                                         {"__cudaCDP2LaunchDeviceV2", 2, in_each_thread<launch_child>},
                                         {"__cudaCDP2MemcpyAsync", 5, in_each_thread<queue_copy>},
                                         {"__cudaCDP2GetLastError", 0, in_each_thread<succeed>},
                                         {"__cudaCDP2PeekAtLastError", 0, in_each_thread<succeed>},
                                         {"__cudaCDP2StreamCreateWithFlags", 2, in_each_thread<make_handle>},
                                         {"__cudaCDP2StreamDestroy", 1, in_each_thread<succeed>},
                                         {"__cudaCDP2StreamWaitEvent", 3, in_each_thread<succeed>},
                                         {"__cudaCDP2EventCreateWithFlags", 2, in_each_thread<make_handle>},
                                         {"__cudaCDP2EventRecord", 2, in_each_thread<succeed>},
                                         {"__cudaCDP2EventDestroy", 1, in_each_thread<succeed>}};

}  // namespace

Handler find_runtime_call(std::string_view name, const CallSite& site) {
  if (name.ends_with("_ptsz")) name.remove_suffix(5);
  for (const RuntimeCall& call : kRuntimeCalls) {
    if (call.name == name && call.arguments == site.arguments.size()) return call.handler;
  }
  return nullptr;
}

}  // namespace rankle::ptx
