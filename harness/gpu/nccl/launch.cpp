#include "gpu/nccl/launch.h"

#include <algorithm>
#include <cstring>

#include "gpu/access.h"

namespace rankle::gpu::nccl {
namespace {

constexpr uint64_t kLargestBufferedBytes = 16 << 10;
constexpr uint64_t kMostBuffered = 8;
constexpr Nanos kLatency = 10 * trace::kMicrosecond;
constexpr uint64_t kBytesPerNanosecond = 100;

// How a rank's buffers map onto the exchange's data, in blocks of `count` elements.
struct Layout {
  uint64_t total;       // Blocks in the exchange.
  uint64_t input;       // Blocks that this rank gives,
  uint64_t put_at;      // and where they go.
  uint64_t output;      // Blocks that it gets,
  uint64_t take_at;     // where the first one lies,
  uint64_t stride = 1;  // and how far apart they lie.
};

Layout layout_of(const Signature& signature, uint64_t rank, uint64_t ranks) {
  const uint64_t if_root = rank == static_cast<uint64_t>(signature.root) ? 1 : 0;
  switch (signature.kind) {
    case Kind::kAllReduce:
      return {ranks, 1, rank, 1, 0};
    case Kind::kBroadcast:
      return {1, if_root, 0, 1, 0};
    case Kind::kReduce:
      return {ranks, 1, rank, if_root, 0};
    case Kind::kAllGather:
      return {ranks, 1, rank, ranks, 0};
    case Kind::kReduceScatter:
      return {ranks * ranks, ranks, rank * ranks, 1, rank};
    case Kind::kAllToAll:
      return {ranks * ranks, ranks, rank * ranks, ranks, rank, ranks};
    case Kind::kGather:
      return {ranks, 1, rank, if_root * ranks, 0};
    case Kind::kScatter:
      return {ranks, if_root * ranks, 0, 1, rank};
    case Kind::kSend:
      return {1, 1, 0, 0, 0};
    case Kind::kRecv:
      break;
  }
  return {1, 0, 0, 1, 0};
}

// Whether the rank's part is small enough for NCCL's buffers, so that it can finish before its peers start.
bool is_buffered(const Signature& signature, int rank) {
  const bool only_gives =
      signature.kind == Kind::kSend || (signature.kind == Kind::kBroadcast && signature.root == rank);
  return only_gives && signature.bytes() <= kLargestBufferedBytes && !strict();
}

// In place, a broadcast's root and an all-gather leave the rank's own block alone.
Range untouched_output(const Operation& operation, const Layout& layout) {
  const uint64_t block = operation.signature.bytes();
  const bool copies = operation.signature.reduction == Reduction::kNone && operation.signature.kind != Kind::kAllToAll;
  const uint64_t own = operation.output + layout.put_at * block;
  const bool in_place = copies && layout.input == 1 && layout.output > 0 && own == operation.input;
  return in_place ? Range{own, own + block} : Range{operation.output, operation.output};
}

Topic stuck_topic(const Part& part) {
  return subtopic(part.channel->topic, "stuck", platform::searches_exhaustively() ? part.sequence : 0);
}

}  // namespace

Launch::Launch(CommPtr comm, std::vector<Operation> operations)
    : comm_(std::move(comm)), operations_(std::move(operations)), number_(++comm_->operations) {
  platform::touch(subtopic(comm_->topic, "issue"), Access::kWrite);
  comm_->member().user = thread().origin.actor;
  for (const Operation& operation : operations_) {
    parts_.push_back(route(*comm_->clique, comm_->rank, operation.signature));
    match(*comm_->clique, parts_.back(), operation.signature, operation.origin);
  }
  strike_ =
      strike_operation(*comm_->context, comm_->fault_counts, [&](std::string_view kind) { return has_kind(kind); });
  if (!strike_.stuck) return;
  for (const Part& part : parts_) {
    part.exchange->stuck = true;
    platform::touch(stuck_topic(part), Access::kWrite);
  }
}

bool Launch::is_all_to_all() const {
  const auto count = [&](Kind kind) {
    return std::count_if(operations_.begin(), operations_.end(), [&](auto& o) { return o.signature.kind == kind; });
  };
  return std::min(count(Kind::kSend), count(Kind::kRecv)) >= std::max(1, comm_->size - 1);
}

bool Launch::has_kind(std::string_view name) const {
  const auto is_named = [&](const Operation& operation) { return fault_name_of(operation.signature.kind) == name; };
  return std::any_of(operations_.begin(), operations_.end(), is_named) ||
         (name == fault_name_of(Kind::kAllToAll) && is_all_to_all());
}

void Launch::run(Work& work, bool takes_turn) {
  Comm& comm = *comm_;
  const Origin& origin = work.task.origin;
  if (takes_turn) take_turn(work, comm.context->running_launch);
  if (detailed()) platform::describe_step(origin, text("starts ", describe()));
  for (const ActorId watcher : std::exchange(process().stall_watchers, {})) platform::wake(watcher);
  platform::touch(comm.topic, strike_.error ? Access::kWrite : Access::kRead);
  if (strike_.kill && !comm.aborted) platform::die_by_fault();
  if (strike_.error && comm.async_error == ncclSuccess) comm.async_error = ncclRemoteError;
  for (const Nanos until = platform::now() + strike_.delay; platform::now() < until && !comm.aborted;) {
    comm.member().sleepers.push_back(platform::self());
    platform::block({origin, [] { return Blocked{.what = "the delay of --fault slow-rank"}; }, until});
    std::erase(comm.member().sleepers, platform::self());
    work.time = std::max(work.time, platform::now());
  }

  const size_t count = parts_.size();
  for (size_t index = 0; index < count && !comm.aborted && !strike_.error; ++index) {
    start(operations_[index], parts_[index], work);
  }
  size_t ready = 0;
  const auto over = [&] {
    while (!strike_.error && ready < count && can_finish(operations_[ready], parts_[ready])) ++ready;
    return ready == count || comm.aborted;
  };
  await(comm, trace::OpKind::kGpuWork, origin, {over, [&] { return explain(); }});
  if (detailed()) platform::describe_step(origin, comm.aborted ? "is aborted" : "completes");
  for (size_t index = 0; index < count && !comm.aborted; ++index) finish(operations_[index], parts_[index], work);
  work.task.origin = operations_.front().origin;
  work.time += kLatency;
  parts_.clear();
  comm.member().streams.erase(comm.member().streams.begin());
}

void Launch::start(const Operation& operation, const Part& part, Work& work) const {
  const Signature& signature = operation.signature;
  const Layout layout = layout_of(signature, comm_->rank, comm_->size);
  const uint64_t block = signature.bytes();
  Exchange& exchange = *part.exchange;
  const Origin launch_origin = std::exchange(work.task.origin, operation.origin);
  if (layout.output * block > 0)
    check_range(work, {operation.output, operation.output + layout.output * block}, Use::kWrite);
  if (layout.input * block > 0) {
    access(work, {operation.input, operation.input + layout.input * block}, Use::kRead);
    if (exchange.data == nullptr) {
      exchange.bytes = layout.total * block;
      exchange.data = SharedAllocator<std::byte>().allocate(exchange.bytes);
    }
    std::byte* const staged = exchange.data + layout.put_at * block;
    std::memcpy(staged, bytes_at(operation.input), layout.input * block);
    if (signature.reduction == Reduction::kScaledSum) {
      const uint64_t address = operation.scalar.device_address;
      if (address != 0) access(work, {address, address + size_of(signature.type)}, Use::kRead);
      scale(signature.type, staged, layout.input * signature.count,
            address != 0 ? bytes_at(address) : operation.scalar.bytes);
    }
    const std::span<const uint32_t> known = work.clock.entries();
    exchange.clock.resize(std::max({exchange.clock.size(), known.size(), size_t{work.epoch.slot} + 1}));
    Clock::raise(exchange.clock.data(), known);
    exchange.clock[work.epoch.slot] = std::max(exchange.clock[work.epoch.slot], work.epoch.sequence - 1);
  }
  work.task.origin = launch_origin;
  exchange.time = std::max(exchange.time, work.time);
  part.channel->parties[part.party].started = part.sequence;
  publish(part, "started");
  platform::note_progress();
  if (++exchange.started < part.channel->parties.size()) return;
  part.channel->ready = std::max(part.channel->ready, part.sequence);
  if (!exchange.stuck) wake_parties(*comm_->clique, *part.channel);
}

bool Launch::can_finish(const Operation& operation, const Part& part) const {
  if (part.exchange->stuck) return false;
  if (part.exchange->started == part.channel->parties.size()) return true;
  return is_buffered(operation.signature, comm_->rank) && part.sequence <= part.channel->ready + kMostBuffered;
}

void Launch::finish(const Operation& operation, const Part& part, Work& work) const {
  const Signature& signature = operation.signature;
  const Layout layout = layout_of(signature, comm_->rank, comm_->size);
  const uint64_t block = signature.bytes();
  Exchange& exchange = *part.exchange;
  if (!platform::settings().faults.empty()) platform::touch(stuck_topic(part), Access::kRead);
  if (!is_buffered(signature, comm_->rank)) {
    follow_all(part, "started");
    work.time = std::max(work.time, exchange.time);
  } else if (part.sequence > kMostBuffered) {
    follow_all({part.channel, 0, part.sequence - kMostBuffered}, "started");
  }
  if (layout.output * block > 0) {
    work.clock.join(exchange.clock);
    work.task.origin = operation.origin;
    const Range untouched = untouched_output(operation, layout);
    access(work, {operation.output, untouched.begin}, Use::kWrite);
    access(work, {untouched.end, operation.output + layout.output * block}, Use::kWrite);
    if (signature.reduction != Reduction::kNone && !std::exchange(exchange.reduced, true)) {
      reduce(signature.type, signature.reduction, exchange.data, layout.input * signature.count, comm_->size);
    }
    for (uint64_t index = 0; index < layout.output; ++index) {
      std::memcpy(bytes_at(operation.output + index * block),
                  exchange.data + (layout.take_at + index * layout.stride) * block, block);
    }
  }
  work.time += static_cast<Nanos>(std::max(layout.input, layout.output) * block / kBytesPerNanosecond);
  if (++exchange.finished < part.channel->parties.size()) return;
  if (exchange.data != nullptr) SharedAllocator<std::byte>().deallocate(exchange.data, exchange.bytes);
  part.channel->open.erase(part.sequence);
}

std::string Launch::describe() const {
  std::string words = nccl::describe(operations_.front().signature);
  if (operations_.size() > 1) {
    std::string calls;
    for (const Operation& operation : operations_) {
      const std::string call = text(", ", call_of(operation.signature.kind));
      if ((calls + ",").find(call + ",") == std::string::npos) calls += call;
    }
    words = text(is_all_to_all() ? "all-to-all (" : "a group (", std::string_view(calls).substr(2), ")");
  }
  return text(words, ", operation ", number_, " of communicator ", comm_->clique->number);
}

bool Launch::stuck_by_fault() const {
  return !comm_->aborted &&
         std::any_of(parts_.begin(), parts_.end(), [](const Part& part) { return part.exchange->stuck; });
}

std::vector<Collective::Absent> Launch::absent() const {
  const Clique& clique = *comm_->clique;
  std::vector<Absent> absent;
  std::vector<bool> listed(clique.size());
  listed[comm_->rank] = true;
  for (size_t index = 0; index < parts_.size(); ++index) {
    const Part& part = parts_[index];
    if (can_finish(operations_[index], part)) continue;
    for (const Channel::Party& party : part.channel->parties) {
      if (party.started >= part.sequence || listed[party.rank]) continue;
      listed[party.rank] = true;
      const Member& member = clique.members[party.rank];
      Absent rank = find_host(clique, party.rank);
      const bool is_gone = member.aborted || platform::fate(member.process) != platform::Fate::kAlive;
      if (!is_gone && party.issued >= part.sequence && !member.streams.empty()) {
        rank = {party.rank, member.streams.front(), "it has made the call, but its stream has not got there"};
      } else if (rank.doing.empty()) {
        rank.doing = "it has not made the call";
      }
      absent.push_back(std::move(rank));
    }
  }
  return absent;
}

Blocked Launch::explain() const {
  Blocked blocked;
  if (stuck_by_fault()) {
    blocked = {text(describe(), ", which --fault stuck-collective holds up"), Hang::kBehindFault};
  } else if (strike_.error) {
    blocked.what = text("an abort: --fault nccl-error has failed ", describe());
  } else {
    blocked = waiting_for(absent(), text("join ", describe()));
  }
  blocked.stack = operations_.front().origin.stack;
  return blocked;
}

}  // namespace rankle::gpu::nccl
