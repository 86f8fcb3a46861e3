// The order of launches: on one communicator, and among the communicators of one device.
#include "gpu/memory.h"
#include "gpu/nccl/launch.h"

namespace rankle::gpu::nccl {
namespace {

// How communicators share a device. NCCL promises no overlap, so the search picks.
enum Sharing : int { kOverlap, kInIssueOrder, kInAnyOrder };

// One pick for the whole schedule: conflicting orders hang only if the devices on both sides take turns.
Sharing sharing_for(const Comm& comm) {
  Context& context = *comm.context;
  const Comm* last = std::exchange(context.last_comm, &comm);
  context.shared_by_comms |= last != nullptr && last != &comm;
  if (!context.shared_by_comms) return kOverlap;
  platform::touch(subtopic(context.topic, "launch order"), Access::kWrite);
  if (shared().sharing < 0)
    shared().sharing = static_cast<int>(platform::choose(trace::ChoiceKind::kGpuRule, strict() ? 3 : 2));
  return shared().sharing == kInAnyOrder && comm.orders_launches ? kInIssueOrder
                                                                 : static_cast<Sharing>(shared().sharing);
}

// Keeps the communicator from being finalized while a graph can launch its operations.
std::shared_ptr<void> hold(const CommPtr& comm) {
  ++comm->graph_holds;
  return {comm.get(), [comm](void*) {
            if (--comm->graph_holds > 0) return;
            platform::touch(comm->topic, Access::kWrite);
            wake(comm->member());
          }};
}

// With NCCL_LAUNCH_ORDER_IMPLICIT, a marker stands for the launch's start.
Task start_marker(const CommPtr& comm, const Origin& origin) {
  return {.origin = origin, .on_queue = [comm](Work& work) {
            Context& context = *comm->context;
            if (context.last_launch_start != nullptr) work.gate.add({context.last_launch_start, Edge::kTurn});
            if (comm->last_launch != nullptr) work.gate.add({comm->last_launch});
            context.last_launch_start = work.shared_from_this();
          }};
}

}  // namespace

void place_launch(Stream& stream, const CommPtr& comm, const std::vector<Operation>& operations,
                  const std::shared_ptr<Launch>& launch, bool with_others) {
  const Origin& origin = operations.front().origin;
  if (comm->orders_launches) place(stream, start_marker(comm, origin));
  Task task{origin, cudaGraphNodeTypeKernel};
  for (const Operation& operation : operations) {
    for (const uint64_t buffer : {operation.input, operation.output}) {
      const AllocationPtr allocation = memory().find_live(buffer);
      if (allocation == nullptr || allocation->kind == MemoryKind::kDevice) continue;
      task.reach.push_back({{buffer, allocation->range.end}, buffer == operation.output});
    }
  }
  task.on_queue = [comm, launch, with_others, captured = launch != nullptr ? std::vector<Operation>() : operations,
                   held = launch != nullptr ? nullptr : hold(comm)](Work& work) {
    Context& context = *comm->context;
    const std::shared_ptr<Launch> issued = launch != nullptr ? launch : std::make_shared<Launch>(comm, captured);
    const Sharing sharing = sharing_for(*comm);
    work.collective = issued;
    work.task.run = [issued, takes_turn = sharing != kOverlap && !with_others](Work& running) {
      issued->run(running, takes_turn);
    };
    if (comm->last_launch != nullptr) work.gate.add({comm->last_launch});
    if (sharing == kInIssueOrder && !with_others) work.gate.add({context.last_launch, Edge::kTurn});
    comm->member().streams.push_back(work.stream->actor);
    context.last_launch = comm->last_launch = work.shared_from_this();
  };
  place(stream, std::move(task));
}

}  // namespace rankle::gpu::nccl
