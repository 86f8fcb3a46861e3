#include "watch/recorder/communicators.h"

#include <algorithm>
#include <utility>

namespace rankle::watch {
namespace {

// What the ring need not hold.
struct Private {
  const void* handle;
  uint64_t unique_id;
  uint64_t children;
  uint32_t counters;  // How many of Ring::counters the record has been given.
};
Private privates[kMaxCommunicators];
uint32_t local_inits = 0;

uint32_t index_of(Ring& ring, const CommunicatorRecord& record) { return &record - ring.communicators; }

CommunicatorRecord* find(Ring& ring, const void* handle) {
  for (uint32_t i = 0, count = load(ring.header.communicators); handle && i < count; ++i) {
    if (load(privates[i].handle) == handle) return &ring.communicators[i];
  }
  return nullptr;
}

// A handle that was not known when its initialisation returned belongs to the oldest record that lacks one.
CommunicatorRecord* find_ready(Call& call, const void* handle) {
  Ring& ring = call.ring();
  CommunicatorRecord* record = find(ring, handle);
  for (uint32_t i = 0; !record && handle && i < load(ring.header.communicators); ++i) {
    CommunicatorRecord& other = ring.communicators[i];
    const bool candidate = !other.closed && other.device == call.thread().device;
    if (candidate && replace(privates[i].handle, nullptr, handle)) record = &other;
  }
  if (!record) return nullptr;
  if (record->rank < 0 && !describe_communicator(ring, call.caller(), handle, record->rank, record->size))
    return nullptr;
  raise_to(record->done, record->first);
  return record;
}

// Closed records are used again only when there are no others, so that a report can still name them.
CommunicatorRecord* add(Call& call, uint64_t id, int rank, int size, int device) {
  Ring& ring = call.ring();
  uint32_t index = reserve(ring.header.communicators, 1, kMaxCommunicators);
  for (uint32_t i = 0; index == kMaxCommunicators && i < kMaxCommunicators; ++i) {
    if (replace(ring.communicators[i].closed, 1, 0)) index = i;
  }
  if (index == kMaxCommunicators) {
    store(ring.header.overflowed, 1);
    return nullptr;
  }
  OperationRecord init = call.start_operation();
  init.communicator = index;
  const Ticket ticket = ring.operations.append(init);
  CommunicatorRecord& record = ring.communicators[index];
  const bool has_room = size > 0 && privates[index].counters >= 2 * static_cast<uint64_t>(size);
  const uint32_t counters = has_room ? record.counters : 0;
  if (counters != 0) std::fill_n(ring.counters + counters - 1, privates[index].counters, 0);
  privates[index] = {nullptr, 0, 0, has_room ? privates[index].counters : 0};
  record = {id | 1, ticket, ticket, ticket - 1, 0, 0, rank, size, device, init.thread, counters, 0};
  call.comes_after(index, ticket, ticket);
  return &record;
}

void close(Ring& ring, CommunicatorRecord& record) {
  store(privates[index_of(ring, record)].handle, nullptr);
  store(record.done, record.last);
  store(record.closed, 1);
}

// Null if the peer is not a rank, or if the ring has no room.
uint32_t* transfer_counter(Ring& ring, CommunicatorRecord& record, int peer, bool send) {
  if (peer < 0 || peer >= record.size) return nullptr;
  if (record.counters == 0) {
    const uint64_t first =
        reserve(ring.header.counters, 2 * static_cast<uint64_t>(record.size), std::size(ring.counters));
    if (first == std::size(ring.counters)) {
      store(ring.header.overflowed, 1);
      return nullptr;
    }
    privates[index_of(ring, record)].counters = 2 * record.size;
    record.counters = first + 1;
  }
  return &ring.counters[record.counters - 1 + (send ? 0 : record.size) + peer];
}

template <class Visit>
void for_each_in_group(Call& call, Visit visit) {
  for (uint32_t i = 0, count = load(call.ring().header.communicators); i < count; ++i) {
    if (call.thread().group_of[i] == call.thread().groups) visit(i, call.ring().communicators[i]);
  }
}

// Whether this is the first use of the communicator in the thread's group, or there is no group.
bool joins_group(Call& call, uint32_t index) {
  ThreadState& thread = call.thread();
  return thread.group_depth == 0 || std::exchange(thread.group_of[index], thread.groups) != thread.groups;
}

}  // namespace

// NCCL_COMM_ID makes every id the same, so it matters how often this rank has used one.
Initialisation::Initialisation(Call& call, std::string_view unique_id, int rank, int size) : call_(call) {
  Ring& ring = call.ring();
  const uint64_t hash = trace::hash_text(unique_id);
  uint64_t uses = 0;
  for (uint32_t i = 0; i < load(ring.header.communicators); ++i) {
    uses += privates[i].unique_id == hash && ring.communicators[i].device == call.thread().device;
  }
  record_ = add(call, trace::mix(hash, uses), rank, size, call.thread().device);
  if (!record_) return;
  privates[index_of(ring, *record_)].unique_id = hash;
  joins_group(call, index_of(ring, *record_));
}

Initialisation::Initialisation(Call& call, const void* parent, uint64_t colour, bool joins) : call_(call) {
  const CommunicatorRecord* from = find_ready(call, parent);
  if (!from) return;
  const uint64_t id = trace::mix(trace::mix(from->id, ++privates[index_of(call.ring(), *from)].children), colour);
  if (joins) record_ = add(call, id, -1, 0, from->device);
  if (record_) joins_group(call, index_of(call.ring(), *record_));
}

Initialisation::~Initialisation() {
  if (!record_) return;
  privates[index_of(call_.ring(), *record_)].unique_id = 0;
  record_->id = 0;
  close(call_.ring(), *record_);
}

void Initialisation::confirm(const void* handle, bool ready) {
  if (!record_) return;
  store(privates[index_of(call_.ring(), *record_)].handle, handle);
  if (ready && handle && call_.thread().group_depth == 0) find_ready(call_, handle);
  record_ = nullptr;
}

void add_local_communicators(Call& call, const void* const* handles, int count, const int* devices) {
  const RingHeader& header = call.ring().header;
  const uint64_t process = trace::mix(trace::mix(trace::hash_text(header.host), header.pid), header.started);
  const uint64_t id = trace::mix(process, std::atomic_ref(local_inits).fetch_add(1));
  for (int rank = 0; rank < count; ++rank) {
    CommunicatorRecord* record = add(call, id, rank, count, devices ? devices[rank] : rank);
    if (!record) return;
    store(privates[index_of(call.ring(), *record)].handle, handles[rank]);
    record->done = record->first;
  }
}

// The operation is recorded first, since the real call may never return.
Issue::Issue(Call& call, const void* handle, const void* stream, Arguments arguments) : call_(call) {
  Ring& ring = call.ring();
  OperationRecord operation = call.start_operation();
  const bool transfer = is_transfer(operation.call);
  record_ = find_ready(call, handle);
  // NCCL drops an empty collective.
  if (!record_ || (arguments.count == 0 && !transfer)) return;
  if (transfer) transfers_ = transfer_counter(ring, *record_, arguments.peer, operation.call == call_id("ncclSend"));
  if (transfer && !transfers_) return;

  const uint32_t index = index_of(ring, *record_);
  counted_ = joins_group(call, index);
  operation.number = record_->operations += counted_;
  operation.sequence = transfer ? ++*transfers_ : ++record_->collectives;
  operation.communicator = index;
  operation.count = arguments.count;
  operation.peer = arguments.peer;
  operation.type = arguments.type;
  operation.reduction = arguments.reduction;
  Stream& target = call.order_operation(operation, stream);
  ticket_ = ring.operations.append(operation);
  store(record_->last, ticket_);
  record_->thread = operation.thread;
  call.queued_operation(target, index, ticket_);
}

Issue::~Issue() {
  if (ticket_ == 0) return;
  call_.ring().operations.erase(ticket_);
  record_->operations -= counted_;
  if (transfers_) {
    --*transfers_;
  } else {
    --record_->collectives;
  }
}

void start_group(Call& call) {
  if (call.thread().group_depth++ == 0) ++call.thread().groups;
}

void end_group(Call& call) {
  uint32_t& depth = call.thread().group_depth;
  if (depth == 0 || --depth > 0) return;
  call.take_stack();
  for_each_in_group(call,
                    [&](uint32_t i, CommunicatorRecord& record) { call.comes_after(i, record.last, record.last); });
}

void ended_group(Call& call) {
  if (call.thread().group_depth > 0 || call.thread().groups == 0) return;
  for_each_in_group(call, [](uint32_t, CommunicatorRecord& record) { raise_to(record.done, record.first); });
}

void waits_for_communicator(Call& call, const void* handle, bool drains) {
  call.take_stack();
  const CommunicatorRecord* record = find(call.ring(), handle);
  if (!record) return;
  call.comes_after(index_of(call.ring(), *record), record->last, record->last);
  if (drains) call.may_drain(record->device);
}

void closed_communicator(Call& call, const void* handle) {
  if (CommunicatorRecord* record = find(call.ring(), handle)) close(call.ring(), *record);
}

}  // namespace rankle::watch
