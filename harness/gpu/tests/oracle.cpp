#include "gpu/tests/oracle.h"

#include <algorithm>
#include <random>
#include <unordered_set>

namespace rankle::gpu::tests {
namespace {

using Kind = Instruction::Kind;
using Set = uint32_t;  // Of instructions.

bool is_nccl(const Instruction& i) {
  return i.kind == Kind::kAllReduce || i.kind == Kind::kSend || i.kind == Kind::kRecv;
}
bool is_sync(const Instruction& i) { return i.kind >= Kind::kSyncStream; }
bool overlap(int a, int b) { return a >= 0 && b >= 0 && std::abs(a - b) < kSpan; }

// An instruction is called, then queued, then running, then done. A synchronisation goes from called to done.
struct State {
  Set called = 0;
  Set queued = 0;
  Set running = 0;
  Set done = 0;
  bool operator==(const State&) const = default;
};

struct StateHash {
  size_t operator()(const State& s) const {
    return ((s.called * size_t{8191} + s.queued) * 8191 + s.running) * 8191 + s.done;
  }
};

// What has to have happened before each of an instruction's moves.
struct Needs {
  Set returned = 0;  // To be called.
  Set called = 0;    // To be queued.
  Set done = 0;      // To start.
  Set running = 0;   // To write, and to end.
};
constexpr Set kNever = Set{1} << 31;

bool waits_for(const Instruction& later, const Instruction& earlier, bool take_turns) {
  if (is_sync(earlier) || later.kind == Kind::kSyncEvent) return false;
  if (later.kind == Kind::kSyncDevice || later.stream == earlier.stream) return true;
  if (later.stream == 0 && earlier.stream == 1) return true;
  if (later.stream == 1 && earlier.stream == 0 && !is_sync(later)) return true;
  return is_nccl(later) && is_nccl(earlier) && (later.comm == earlier.comm || take_turns);
}

// The NCCL calls on `gpu` that are of one sequence with `call`, or that answer that sequence.
std::vector<size_t> sequence_on(const Program& program, const Instruction& call, int gpu) {
  std::vector<size_t> found;
  for (size_t index = 0; index < program.instructions.size(); ++index) {
    const Instruction& other = program.instructions[index];
    if (!is_nccl(other) || other.gpu != gpu || other.comm != call.comm) continue;
    const bool same =
        other.kind == call.kind && (call.kind == Kind::kAllReduce || (gpu == call.gpu && other.peer == call.peer));
    const bool answers =
        gpu != call.gpu && other.kind + call.kind == Kind::kSend + Kind::kRecv && other.peer == call.gpu;
    if (same || answers) found.push_back(index);
  }
  return found;
}

Needs needs_of(const Program& program, size_t index, bool take_turns) {
  const Instruction& it = program.instructions[index];
  Needs needs;
  Set record = 0;
  for (size_t before = 0; before < index; ++before) {
    const Instruction& earlier = program.instructions[before];
    if (earlier.gpu != it.gpu) continue;
    needs.returned |= Set{1} << before;
    if (waits_for(it, earlier, take_turns)) needs.done |= Set{1} << before;
    if (earlier.kind == Kind::kRecord && earlier.event == it.event) record = Set{1} << before;
  }
  if (it.kind == Kind::kWait || it.kind == Kind::kSyncEvent) needs.done |= record;
  if (!is_nccl(it)) return needs;

  const std::vector<size_t> mine = sequence_on(program, it, it.gpu);
  const size_t place = std::find(mine.begin(), mine.end(), index) - mine.begin();
  for (int gpu = 0; gpu < program.gpus; ++gpu) {
    if (gpu == it.gpu || (it.kind != Kind::kAllReduce && gpu != it.peer)) continue;
    const std::vector<size_t> theirs = sequence_on(program, it, gpu);
    const Set partner = place < theirs.size() ? Set{1} << theirs[place] : kNever;
    if (place == 0) needs.called |= partner;
    if (it.kind != Kind::kSend) needs.running |= partner;  // Small sends are buffered.
  }
  return needs;
}

bool has(Set set, Set members) { return (set & members) == members; }

void find_races(const Program& program, const std::vector<Needs>& needs, const State& state, Possibilities& found) {
  const auto is_active = [&](size_t index) { return has(state.running & ~state.done, Set{1} << index); };
  for (size_t a = 0; a < needs.size(); ++a) {
    const Instruction& writer = program.instructions[a];
    if (writer.writes < 0 || !is_active(a) || !has(state.running, needs[a].running)) continue;
    for (size_t b = 0; b < needs.size(); ++b) {
      const Instruction& other = program.instructions[b];
      if (b == a || !is_active(b) || other.gpu != writer.gpu) continue;
      const bool both_write = overlap(writer.writes, other.writes) && has(state.running, needs[b].running);
      if (both_write || overlap(writer.writes, other.reads)) found.races.insert(std::minmax(a, b));
    }
  }
}

void explore_one_way(const Program& program, bool take_turns, Possibilities& found) {
  std::vector<Needs> needs;
  needs.reserve(program.instructions.size());
  for (size_t index = 0; index < program.instructions.size(); ++index)
    needs.push_back(needs_of(program, index, take_turns));
  std::unordered_set<State, StateHash> seen{{}};
  for (std::vector<State> pending{{}}; !pending.empty();) {
    const State state = pending.back();
    pending.pop_back();
    find_races(program, needs, state, found);
    bool can_move = false;
    for (size_t index = 0; index < needs.size(); ++index) {
      const Set it = Set{1} << index;
      const Needs& need = needs[index];
      State next = state;
      if (!has(state.called, it)) {
        if (has(state.queued, need.returned)) next.called |= it;
      } else if (is_sync(program.instructions[index])) {
        if (has(state.done, need.done)) next.queued |= it;
      } else if (!has(state.queued, it)) {
        if (has(state.called, need.called)) next.queued |= it;
      } else if (!has(state.running, it)) {
        if (has(state.done, need.done)) next.running |= it;
      } else if (has(state.running, need.running)) {
        next.done |= it;
      }
      can_move |= next != state;
      if (next != state && seen.insert(next).second) pending.push_back(next);
    }
    found.can_hang |= !can_move && state.queued != (Set{1} << needs.size()) - 1;
  }
}

}  // namespace

Program random_program(uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
  const auto make = [&](Kind kind, int gpu, int comm = 0, int peer = 0) {
    const bool reads = kind == Kind::kCopy || kind == Kind::kAllReduce || kind == Kind::kSend;
    const bool writes = kind == Kind::kFill || kind == Kind::kCopy || kind == Kind::kAllReduce || kind == Kind::kRecv;
    return Instruction{kind,
                       gpu,
                       below(kStreams),
                       below(kEvents),
                       comm,
                       peer,
                       reads ? below(kCells - kSpan + 1) : -1,
                       writes ? below(kCells - kSpan + 1) : -1};
  };
  // With one GPU there is room for more streams and events; with three, for little but NCCL.
  Program program{.gpus = 1 + below(3)};
  const int local_calls = program.gpus == 1 ? 12 : program.gpus == 2 ? 3 : 1;
  const int exchanges = program.gpus == 1 ? 0 : 6 - program.gpus;

  std::vector<std::vector<Instruction>> threads(program.gpus);
  for (int exchange = 0; exchange < exchanges; ++exchange) {
    const int comm = below(kComms);
    if (below(3) > 0) {
      for (int gpu = 0; gpu < program.gpus; ++gpu) threads[gpu].push_back(make(Kind::kAllReduce, gpu, comm));
      continue;
    }
    const int sender = below(program.gpus);
    const int receiver = (sender + 1 + below(program.gpus - 1)) % program.gpus;
    threads[sender].push_back(make(Kind::kSend, sender, comm, receiver));
    threads[receiver].push_back(make(Kind::kRecv, receiver, comm, sender));
  }
  for (int gpu = 0; gpu < program.gpus; ++gpu) {
    std::vector<Instruction>& calls = threads[gpu];
    if (calls.size() > 1 && below(3) == 0) std::swap(calls.back(), calls[below(calls.size() - 1)]);
    if (!calls.empty() && below(16) == 0) calls.pop_back();
    for (int call = 0; call < local_calls; ++call) {
      constexpr Kind kLocal[] = {Kind::kFill, Kind::kCopy, Kind::kRecord,     Kind::kRecord,    Kind::kWait,
                                 Kind::kWait, Kind::kFill, Kind::kSyncStream, Kind::kSyncEvent, Kind::kSyncDevice};
      const int place = below(calls.size() + 1);
      calls.insert(calls.begin() + place, make(kLocal[below(std::size(kLocal))], gpu));
    }
    calls.push_back(make(Kind::kSyncDevice, gpu));
    program.instructions.insert(program.instructions.end(), calls.begin(), calls.end());
  }
  return program;
}

std::string to_string(const Program& program) {
  constexpr const char* kNames[] = {"fill", "copy", "record",      "wait",       "all-reduce",
                                    "send", "recv", "sync stream", "sync event", "sync device"};
  std::string lines;
  for (const Instruction& i : program.instructions) {
    lines += kNames[i.kind];
    for (const auto& field : {std::pair{" gpu ", i.gpu},
                              {" stream ", i.stream},
                              {" event ", i.event},
                              {" comm ", i.comm},
                              {" peer ", i.peer},
                              {" reads ", i.reads},
                              {" writes ", i.writes}}) {
      lines += field.first + std::to_string(field.second);
    }
    lines += '\n';
  }
  return lines;
}

Possibilities explore(const Program& program) {
  Possibilities found;
  explore_one_way(program, false, found);
  if (program.gpus > 1) explore_one_way(program, true, found);
  return found;
}

}  // namespace rankle::gpu::tests
