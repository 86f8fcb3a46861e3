#include "gpu/nccl/group.h"

#include <algorithm>

#include "gpu/event.h"

namespace rankle::gpu::nccl {

// What a group has for one communicator.
struct Batch {
  CommPtr comm;
  std::vector<Operation> operations;
  std::vector<Stream*> streams;
  std::shared_ptr<Launch> launch;  // Null while it is being captured.
  std::vector<Part> connections;   // That it makes.
};

struct Group {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::vector<Batch> batches;
  std::vector<Setup> setups;
};

namespace {

Group& open_group() {
  if (thread().group == nullptr) thread().group = std::make_shared<Group>();
  return *thread().group;
}

// In strict mode any call may wait for its peers. One pick decides it for the whole schedule.
bool hosts_always_wait() {
  int& pick = shared().hosts_always_wait;
  if (pick < 0) pick = strict() ? static_cast<int>(platform::choose(trace::ChoiceKind::kGpuRule, 2)) : 0;
  return pick == 1;
}

ncclResult_t check(const Batch& batch) {
  int64_t unmatched = 0;
  for (const Operation& operation : batch.operations) {
    const Signature& signature = operation.signature;
    if (signature.is_transfer() && signature.root == batch.comm->rank)
      unmatched += signature.kind == Kind::kSend ? 1 : -1;
  }
  const auto differs = [&](const Stream* stream) { return stream->capture != batch.streams[0]->capture; };
  const bool mixes_captures = std::any_of(batch.streams.begin(), batch.streams.end(), differs);
  return unmatched != 0 || mixes_captures ? ncclInvalidUsage : ncclSuccess;
}

// Tells the peers what this rank is about to do. Nothing here waits.
void announce(Batch& batch) {
  Comm& comm = *batch.comm;
  if (batch.streams[0]->capture == nullptr) batch.launch = std::make_shared<Launch>(batch.comm, batch.operations);
  for (const Operation& operation : batch.operations) {
    for (const Part& part : connections_for(comm, operation.signature)) {
      if (std::exchange(part.channel->parties[part.party].connecting, true)) continue;
      batch.connections.push_back(part);
      publish(part, "connecting");
      if (++part.channel->connecting == part.channel->parties.size()) wake_parties(*comm.clique, *part.channel);
    }
  }
  platform::note_progress();
  if (batch.launch == nullptr || !hosts_always_wait()) return;
  for (const Part& part : batch.launch->parts()) {
    batch.connections.push_back(part);
    publish(part, "connecting");
    if (part.channel->matched >= part.sequence) wake_parties(*comm.clique, *part.channel);
  }
}

// A connection without a sequence number is the channel's first use.
bool has_called(const Channel::Party& party, const Part& connection) {
  return connection.sequence == 0 ? party.connecting : party.issued >= connection.sequence;
}

ncclResult_t connect(const Batch& batch) {
  if (batch.connections.empty()) return ncclSuccess;
  Comm& comm = *batch.comm;
  size_t made = 0;
  const auto all_made = [&] {
    for (; made < batch.connections.size(); ++made) {
      const Part& part = batch.connections[made];
      if (part.sequence == 0 ? !part.channel->connected() : part.channel->matched < part.sequence) break;
    }
    return made == batch.connections.size() || comm.aborted;
  };
  const auto explain = [&] {
    const Part& connection = batch.connections[made];
    std::vector<Collective::Absent> absent;
    for (const Channel::Party& party : connection.channel->parties) {
      if (!has_called(party, connection)) absent.push_back(find_host(*comm.clique, party.rank));
    }
    const std::string what =
        batch.launch != nullptr ? batch.launch->describe() : describe(batch.operations[0].signature);
    return waiting_for(absent, text(connection.sequence == 0 ? "connect for " : "call ", what));
  };
  await(comm, trace::OpKind::kGpuCall, thread().origin, {all_made, explain});
  if (comm.aborted) return ncclInternalError;
  for (const Part& connection : batch.connections) follow_all(connection, "connecting");
  return ncclSuccess;
}

// The launch runs on the first stream, and waits for, then holds, the others.
cudaError_t queue(const Batch& batch, bool with_others) {
  for (Stream* stream : batch.streams) RANKLE_TRY(approach(*stream));
  Stream& first = *batch.streams[0];
  for (Stream* other : std::span(batch.streams).subspan(1)) RANKLE_TRY(order_after(first, *other));
  place_launch(first, batch.comm, batch.operations, batch.launch, with_others);
  for (Stream* other : std::span(batch.streams).subspan(1)) RANKLE_TRY(order_after(*other, first));
  return cudaSuccess;
}

ncclResult_t complete(const Group& group) {
  for (const Batch& batch : group.batches) RANKLE_TRY(connect(batch));
  std::vector<const Context*> devices;
  for (const Batch& batch : group.batches) {
    const bool with_others = std::count(devices.begin(), devices.end(), batch.comm->context) > 0;
    devices.push_back(batch.comm->context);
    if (queue(batch, with_others) != cudaSuccess) return ncclUnhandledCudaError;
  }
  for (size_t phase = 1, calls = 1; calls > 0; ++phase) {
    calls = 0;
    for (const Setup& setup : group.setups) {
      if (phase >= setup.phases.size()) continue;
      RANKLE_TRY(setup.phases[phase]());
      ++calls;
    }
  }
  return ncclSuccess;
}

// The communicators that the group keeps busy, if one of them is non-blocking. NCCL then hands the whole group to a
// thread, even if nothing in it would wait (ncclGroupEndInternal in group.cc).
std::vector<CommPtr> background_comms(const Group& group) {
  std::vector<CommPtr> comms;
  comms.reserve(group.batches.size());
  for (const Batch& batch : group.batches) comms.push_back(batch.comm);
  for (const Setup& setup : group.setups) {
    if (setup.always_blocks) return {};
    comms.insert(comms.end(), setup.comms.begin(), setup.comms.end());
  }
  const bool all_block = std::all_of(comms.begin(), comms.end(), [](const CommPtr& comm) { return comm->blocking; });
  return all_block ? std::vector<CommPtr>() : comms;
}

void complete_in_background(const std::shared_ptr<Group>& group, const std::vector<CommPtr>& comms) {
  for (const CommPtr& comm : comms) comm->in_progress = true;
  platform::spawn(text("NCCL's thread for GPU ", comms[0]->context->gpu), [group, comms, origin = here()] {
    thread().origin = origin;
    const ncclResult_t result = complete(*group);
    for (const CommPtr& comm : comms) {
      platform::touch(comm->topic, Access::kWrite);
      comm->in_progress = false;
      if (result != ncclSuccess) comm->async_error = result;
    }
    platform::note_progress();
  });
}

ncclResult_t run(const std::shared_ptr<Group>& group) {
  RANKLE_TRY(group->error);
  if (group->batches.empty() && group->setups.empty()) return ncclSuccess;
  const auto makes_comm = [](const Setup& setup) { return setup.makes_comm; };
  if (!group->batches.empty() && std::any_of(group->setups.begin(), group->setups.end(), makes_comm)) {
    return ncclInvalidUsage;
  }
  for (const Batch& batch : group->batches) RANKLE_TRY(check(batch));
  // A communicator whose ranks are all made by this one call is nobody else's business yet.
  const bool is_local = std::all_of(group->setups.begin(), group->setups.end(), makes_comm) && group->setups.size() > 1;
  if (!is_local || platform::settings().ranks > 1) platform::end_startup();
  host_step((group->batches.empty() ? group->setups[0].comms[0] : group->batches[0].comm)->topic, Access::kRead);
  for (Batch& batch : group->batches) announce(batch);
  for (const Setup& setup : group->setups) RANKLE_TRY(setup.phases[0]());
  const std::vector<CommPtr> comms = background_comms(*group);
  if (comms.empty()) return complete(*group);
  complete_in_background(group, comms);
  return ncclInProgress;
}

}  // namespace

void group_start() { ++open_group().depth; }

ncclResult_t group_end() {
  Group& group = open_group();
  if (group.depth == 0) return ncclInvalidUsage;
  return --group.depth > 0 ? ncclSuccess : run(std::exchange(thread().group, nullptr));
}

ncclResult_t add_to_group(Setup setup) {
  group_start();
  open_group().setups.push_back(std::move(setup));
  return group_end();
}

ncclResult_t add_to_group(const CommPtr& comm, const Operation& operation) {
  const Signature& signature = operation.signature;
  if (!comm->usable() || signature.root >= comm->size) return refuse_in_group(ncclInvalidArgument);
  if (operation.stream->context != comm->context) return refuse_in_group(ncclUnhandledCudaError);
  if (signature.count == 0 && !signature.is_transfer()) return ncclSuccess;
  // It needs compute capability 9.0 (taskAppend in enqueue.cc).
  if (signature.reduces_float8() && !first_edition()) return refuse_in_group(ncclInvalidArgument);
  group_start();
  auto& batches = open_group().batches;
  const auto known = std::find_if(batches.rbegin(), batches.rend(), [&](const Batch& b) { return b.comm == comm; });
  Batch& batch = known != batches.rend() ? *known : batches.emplace_back(Batch{comm});
  batch.operations.push_back(operation);
  if (std::count(batch.streams.begin(), batch.streams.end(), operation.stream) == 0)
    batch.streams.push_back(operation.stream);
  return group_end();
}

ncclResult_t refuse_in_group(ncclResult_t error) {
  if (open_group().depth > 0) open_group().error = error;
  return error;
}

}  // namespace rankle::gpu::nccl
