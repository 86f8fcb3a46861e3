// Gives the operations of all the ranks' dumps numbers by which they match.
//
// PyTorch numbers a group's collectives alike on every rank, except in versions where transfers take numbers too. It
// keeps no count of the transfers between two ranks. So those are counted from the start if the dumps reach back that
// far, and otherwise from the first that has not finished.
#include <algorithm>
#include <set>
#include <utility>

#include "watch/job.h"

namespace rankle::watch {
namespace {

struct Seat {
  Process* process;
  size_t index;

  Member& member() const { return process->members[index]; }
};

using Seats = std::map<uint64_t, std::vector<Seat>>;

// A rank that has never used a communicator is a member too.
Seats seat_ranks(Job& job) {
  Seats seats;
  std::map<int32_t, Process*> by_rank;
  int32_t world_size = 0;
  for (Process& process : job.processes) {
    by_rank[process.rank] = &process;
    world_size = std::max(world_size, process.world_size);
    for (size_t i = 0; i < process.members.size(); ++i) seats[process.members[i].communicator].push_back({&process, i});
  }
  for (Process& process : job.processes) process.world_size = world_size;
  for (auto& [communicator, taken] : seats) {
    const Group& group = job.groups[communicator];
    std::set<int32_t> seated;
    for (const Seat& seat : taken) seated.insert(seat.process->rank);
    for (const int32_t rank : group.ranks) {
      if (!by_rank.contains(rank) || !seated.insert(rank).second) continue;
      taken.push_back({by_rank[rank], by_rank[rank]->members.size()});
      by_rank[rank]->members.push_back({communicator});
    }
    for (const Seat& seat : taken) {
      seat.member().name = group.name;
      seat.member().rank = group.is_pair ? seat.process->rank == group.ranks[1] : seat.process->rank;
    }
  }
  return seats;
}

// A small send finishes before its receive is issued, so the first unfinished two need not belong together.
const Form* without_size(const Form& form, Job& job) {
  return &job.forms.try_emplace(trace::mix(trace::hash_text(form.text), 1), Form{form.call, form.text}).first->second;
}

void count_transfers(Member& member, bool whole, Job& job) {
  member.sends = member.receives = {0, 0};
  Ticket batch = 0;
  uint64_t batches = 0;
  for (Operation& operation : member.operations) {
    operation.sequence = ++(operation.role == Role::kSend ? member.sends : member.receives)[operation.peer];
    batches += std::exchange(batch, operation.number) != operation.number;
    operation.number = batches;
    if (!whole) operation.form = without_size(*operation.form, job);
  }
}

// Returns whether unfinished work was matched with nothing before it to go by.
bool number(const std::vector<Seat>& seats, bool is_pair, Job& job) {
  const bool whole = std::ranges::all_of(seats, [](Seat seat) { return seat.process->whole; });
  const bool counted = is_pair || std::ranges::any_of(seats, [](Seat seat) { return seat.member().counts_transfers; });
  bool guessed = false;
  uint64_t fewest = UINT64_MAX;
  for (const Seat& seat : seats) {
    Member& member = seat.member();
    if (counted && !whole) {
      std::erase_if(member.operations, [](const Operation& operation) { return operation.finished; });
      guessed |= !member.operations.empty();
    }
    if (is_pair) count_transfers(member, whole, job);
    for (Operation& operation : member.operations) {
      if (is_pair) break;
      member.collectives = operation.sequence = operation.number =
          counted ? member.collectives + 1 : operation.sequence;
    }
    fewest = std::min(fewest, member.collectives);
  }
  uint64_t retired = 0;
  for (const Seat& seat : seats) {
    for (const Operation& operation : seat.member().operations)
      retired = std::max(retired, operation.finished ? std::min(operation.sequence, fewest) : 0);
  }
  for (const Seat& seat : seats) {
    for (Operation& operation : seat.member().operations) {
      // Gloo retires an operation some time after its end, and also when it has timed out.
      if (!is_pair && operation.form->call.starts_with("gloo")) operation.finished = operation.sequence <= retired;
      if (operation.finished) seat.member().done = operation.ticket;
    }
  }
  return guessed;
}

// A dump does not say who waits. An operation that has not finished is what a rank would wait for, and is taken to hold
// up those that the rank issued later.
void infer_waits(Process& process) {
  std::map<Ticket, Operation*> unfinished;
  for (Member& member : process.members) {
    for (Operation& operation : member.operations) {
      if (operation.ticket > member.done) unfinished[operation.ticket] = &operation;
    }
    if (member.operations.empty() || member.operations.back().ticket <= member.done) continue;
    const Operation& last = member.operations.back();
    const uint64_t index = &member - process.members.data();
    process.waits.push_back({.since = last.time,
                             .until = last.time,
                             .inferred = true,
                             .behind = {{index, member.done, last.ticket, last.ticket}}});
  }
  for (auto& [ticket, operation] : unfinished) {
    const auto first_of_batch = unfinished.lower_bound(operation->after == 0 ? ticket : operation->after);
    operation->after = first_of_batch == unfinished.begin() ? 0 : std::prev(first_of_batch)->first;
  }
}

}  // namespace

void align_flight_records(Job& job) {
  bool guessed = false;
  for (const auto& [communicator, seats] : seat_ranks(job))
    guessed |= number(seats, job.groups[communicator].is_pair, job);
  for (Process& process : job.processes) infer_waits(process);
  if (guessed) {
    job.notes.emplace_back(
        "The dumps do not reach back to the job's start, so some operations were matched from the first that has not "
        "finished. In a batch of sends and receives, another peer than the one named may be at fault.");
  }
}

}  // namespace rankle::watch
