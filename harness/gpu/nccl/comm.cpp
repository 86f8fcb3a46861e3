#include "gpu/nccl/comm.h"

#include <algorithm>
#include <cstring>

#include "gpu/memory.h"
#include "gpu/nccl/group.h"

namespace rankle::gpu::nccl {
namespace {

using trace::OpKind;

struct IdContents {
  uint64_t magic;
  uint64_t id;
};
constexpr uint64_t kIdMagic = trace::hash_text("ncclUniqueId");

ncclResult_t enter(const CommPtr& comm, uint64_t id, int size, int rank) {
  comm->size = size;
  comm->rank = rank;
  comm->topic = subtopic(id, "rank", rank);
  Clique& clique = join(id, size, rank, comm->context->gpu);
  if (rank >= clique.size()) return ncclInvalidUsage;
  comm->clique = &clique;
  if (detailed()) platform::label(comm->topic, text("rank ", rank, " of communicator ", clique.number));
  return ncclSuccess;
}

ncclResult_t await_peers(const CommPtr& comm) {
  Clique& clique = *comm->clique;
  const auto explain = [&] {
    std::vector<Collective::Absent> absent;
    for (int rank = 0; rank < clique.size(); ++rank) {
      if (clique.members[rank].process == kNone) absent.push_back({rank, kNone});
    }
    return waiting_for(absent, text("join communicator ", clique.number));
  };
  await(*comm, OpKind::kGpuCall, thread().origin,
        {[&] { return clique.joined == clique.size() || comm->aborted; }, explain});
  if (comm->aborted) return ncclInternalError;
  follow_all({&clique.collectives}, "joined");
  if (clique.misused) return ncclInvalidUsage;
  comm->formed = true;
  process().comms.push_back(comm);
  return ncclSuccess;
}

ncclResult_t arrive(const Comm& comm, uint64_t index, Meeting::Choice choice) {
  Clique& clique = *comm.clique;
  Meeting& meeting = clique.meetings[index];
  meeting.choices.resize(clique.size());
  meeting.choices[comm.rank] = choice;
  publish({&clique.collectives, static_cast<uint32_t>(comm.rank), index}, "meeting");
  if (++meeting.made == meeting.choices.size()) wake_parties(clique, clique.collectives);
  return ncclSuccess;
}

ncclResult_t await_meeting(Comm& comm, uint64_t index, std::string_view purpose) {
  Clique& clique = *comm.clique;
  const Meeting& meeting = clique.meetings[index];
  const auto explain = [&] {
    std::vector<Collective::Absent> absent;
    for (int rank = 0; rank < clique.size(); ++rank) {
      if (!meeting.choices[rank].made) absent.push_back(find_host(clique, rank));
    }
    return waiting_for(absent, text(purpose, " communicator ", clique.number));
  };
  await(comm, OpKind::kGpuCall, thread().origin,
        {[&] { return meeting.made == meeting.choices.size() || comm.aborted; }, explain});
  if (comm.aborted) return ncclInternalError;
  follow_all({&clique.collectives, 0, index}, "meeting");
  return ncclSuccess;
}

ncclResult_t enter_split(const CommPtr& parent, uint64_t index, const CommPtr& child) {
  RANKLE_TRY(await_meeting(*parent, index, "split"));
  Clique& clique = *parent->clique;
  const Meeting& split = clique.meetings[index];
  if (child == nullptr) return ncclSuccess;
  const Meeting::Choice& mine = split.choices[parent->rank];
  int size = 0;
  int rank = 0;
  for (int other = 0; other < clique.size(); ++other) {
    if (split.choices[other].color != mine.color) continue;
    ++size;
    rank += std::pair(split.choices[other].key, other) < std::pair(mine.key, parent->rank) ? 1 : 0;
  }
  return enter(child, subtopic(subtopic(clique.id, "split", index), "color", mine.color), size, rank);
}

}  // namespace

ncclUniqueId make_unique_id() {
  const IdContents contents{kIdMagic, subtopic(platform::process_id(), "id", ++process().unique_ids)};
  ncclUniqueId id{};
  std::memcpy(id.internal, &contents, sizeof contents);
  return id;
}

CommPtr make_comm(Context& context, bool blocking) {
  const char* algorithms = platform::environment("NCCL_ALGO");
  return std::make_shared<Comm>(
      Comm{.context = &context,
           .blocking = blocking ? !is_set_to("NCCL_COMM_BLOCKING", "0") : is_set_to("NCCL_COMM_BLOCKING", "1"),
           .connects_lazily = !is_set_to("NCCL_RUNTIME_CONNECT", "0"),
           .orders_launches = is_set_to("NCCL_LAUNCH_ORDER_IMPLICIT", "1"),
           .has_windows = !is_set_to("NCCL_WIN_ENABLE", "0") && !is_set_to("NCCL_CUMEM_ENABLE", "0"),
           .may_use_trees = algorithms == nullptr || strcasecmp(algorithms, "ring") != 0});
}

ncclResult_t init(const CommPtr& comm, const ncclUniqueId& id, int size, int rank) {
  if (size < 1 || rank < 0 || rank >= size) return refuse_in_group(ncclInvalidArgument);
  IdContents contents{};
  std::memcpy(&contents, id.internal, sizeof contents);
  if (contents.magic != kIdMagic) return refuse_in_group(ncclSystemError);  // Nobody listens there.
  if (static_cast<uint32_t>(size) > platform::settings().gpus) {
    platform::journal().remark(text("A communicator of ", size, " ranks needs --gpus ", size, " or more."));
    return refuse_in_group(ncclInvalidUsage);
  }
  return add_to_group(
      Setup{.comms = {comm},
            .makes_comm = true,
            .phases = {[=] { return enter(comm, contents.id, size, rank); }, [=] { return await_peers(comm); }}});
}

ncclResult_t split(const CommPtr& parent, int color, int key, const CommPtr& child) {
  if (!parent->usable()) return refuse_in_group(ncclInvalidArgument);
  const uint64_t index = ++parent->meetings;
  const auto choose = [=] { return arrive(*parent, index, {true, color, key}); };
  Setup setup{
      .comms = {parent}, .makes_comm = true, .phases = {choose, [=] { return enter_split(parent, index, child); }}};
  if (child != nullptr) {
    setup.comms.push_back(child);
    setup.phases.emplace_back([=] { return await_peers(child); });
  }
  return add_to_group(std::move(setup));
}

ncclResult_t shrink(const CommPtr& parent, std::span<const int> excluded, bool aborts, const CommPtr& child) {
  const auto is_excluded = [&](int rank) { return std::count(excluded.begin(), excluded.end(), rank) > 0; };
  if (!parent->usable() || is_excluded(parent->rank)) return refuse_in_group(ncclInvalidArgument);
  uint64_t id = subtopic(parent->clique->id, "shrink");
  int size = 0;
  int rank = 0;
  for (int other = 0; other < parent->size; ++other) {
    if (is_excluded(other)) continue;
    id = trace::mix(id, other);
    rank += other < parent->rank ? 1 : 0;
    ++size;
  }
  const auto begin = [=] {
    if (aborts) end_operations(*parent);
    return enter(child, id, size, rank);
  };
  return add_to_group(
      Setup{.comms = {child}, .makes_comm = true, .phases = {begin, [=] { return await_peers(child); }}});
}

// ncclDevrWindowRegisterInGroup in dev_runtime.cc.
ncclResult_t register_window(const CommPtr& comm, uint64_t address) {
  constexpr uint64_t kAlignment = 4096;
  if (!comm->usable()) return refuse_in_group(ncclInvalidArgument);
  if (!comm->has_windows) return ncclSuccess;
  const AllocationPtr allocation = memory().find_live(address);
  if (allocation == nullptr) return refuse_in_group(ncclUnhandledCudaError);
  if ((address - allocation->range.begin) % kAlignment != 0) return refuse_in_group(ncclInvalidArgument);
  if (!allocation->reserved && !allocation->of_nccl) return refuse_in_group(ncclUnhandledCudaError);
  const uint64_t index = ++comm->meetings;
  return add_to_group(Setup{.comms = {comm},
                            .phases = {[=] { return arrive(*comm, index, {true}); },
                                       [=] { return await_meeting(*comm, index, "register a window with"); }}});
}

void end_operations(Comm& comm) {
  comm.aborted = true;
  platform::note_progress();
  if (comm.clique == nullptr) return;
  platform::touch(comm.topic, Access::kWrite);
  comm.member().aborted = true;
  wake(comm.member());
}

ncclResult_t async_error(Comm& comm) {
  host_step(comm.topic, Access::kRead);
  check_not_freed(comm);
  if (comm.in_progress) {
    platform::note_poll("NCCL's background work", Hang::kPlain);
    return ncclInProgress;
  }
  if (!comm.formed || comm.noticed_death || platform::settings().faults.empty()) return comm.async_error;
  const auto is_killed = [](const Member& member) { return platform::fate(member.process) == platform::Fate::kKilled; };
  comm.noticed_death = std::any_of(comm.clique->members.begin(), comm.clique->members.end(), is_killed);
  // Only some transports notice a dead peer.
  if (comm.noticed_death && platform::choose(trace::ChoiceKind::kGpuRule, 2) == 1) comm.async_error = ncclRemoteError;
  return comm.async_error;
}

void await(Comm& comm, OpKind kind, const Origin& origin, const Condition& condition) {
  if (condition.holds()) platform::step(kind, origin, kNoTopic, Access::kRead);
  while (!condition.holds()) {
    comm.member().sleepers.push_back(platform::self());
    platform::block(
        {.origin = origin, .describe = condition.explain, .until_a_process_ends = condition.depends_on_processes});
    std::erase(comm.member().sleepers, platform::self());
  }
  platform::touch(comm.topic, Access::kRead);
}

Collective::Absent find_host(const Clique& clique, int rank) {
  const Member& member = clique.members[rank];
  const platform::Fate fate = platform::fate(member.process);
  if (fate != platform::Fate::kAlive) {
    return {rank, kNone, fate == platform::Fate::kKilled ? "its process was killed" : "its process has ended"};
  }
  if (member.aborted) return {rank, kNone, "it has aborted the communicator"};
  for (const ActorId user : {member.user, shared().gpu_users[member.gpu]}) {
    if (user != kNone && !platform::has_finished(user)) return {rank, user};
  }
  return {rank, kNone, member.user != kNone ? "its thread has ended" : ""};
}

Blocked waiting_for(const std::vector<Collective::Absent>& absent, std::string_view to_do) {
  constexpr size_t kMostNamed = 8;
  Blocked blocked{.what = absent.size() == 1 ? "rank " : "ranks "};
  for (size_t index = 0; index < absent.size(); ++index) {
    const Collective::Absent& rank = absent[index];
    if (rank.actor != kNone) blocked.blockers.push_back(rank.actor);
    if (index >= kMostNamed) continue;
    blocked.what += text(index == 0 ? "" : index + 1 == absent.size() ? " and " : ", ", rank.rank);
    if (rank.actor == kNone && !rank.doing.empty()) blocked.what += text(" (", rank.doing, ")");
  }
  if (absent.size() > kMostNamed) blocked.what += text(" and ", absent.size() - kMostNamed, " more");
  blocked.what += text(" to ", to_do);
  return blocked;
}

}  // namespace rankle::gpu::nccl
