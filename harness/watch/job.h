// What is known about a real job, from ring files or from Flight Recorder dumps.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "trace/finding.h"
#include "watch/ring.h"

namespace rankle::watch {

// Many operations share one of these.
struct Form {
  std::string call;        // "ncclAllReduce"
  std::string text;        // "ncclAllReduce(1024 x float32, sum)"
  uint64_t signature = 0;  // Of what the ranks must agree on.
  int64_t surplus = 0;     // Of an all-to-all: the elements that the rank sends, less those that it expects.
};

enum class Role : uint8_t { kInit, kCollective, kSend, kReceive };

// The fields are those of OperationRecord.
struct Operation {
  const Form* form = nullptr;
  Ticket ticket = 0;
  Ticket after = 0;
  Time time = 0;
  uint64_t sequence = 0;
  uint64_t number = 0;
  Place place{};
  int32_t thread = 0;
  int32_t peer = -1;
  uint32_t stream = 0;
  Role role = Role::kCollective;
  bool finished = false;  // Only a dump says so.
};

// One rank of a communicator.
struct Member {
  uint64_t communicator = 0;  // 0: nothing is known.
  std::string name;           // The communicator's, if the job gave it one.
  int32_t rank = -1;
  int32_t size = 0;
  int32_t device = 0;
  int32_t thread = 0;
  Ticket done = 0;
  uint64_t collectives = 0;
  bool counts_transfers = false;  // In a dump: they take numbers from the collectives' sequence.
  std::vector<uint32_t> sends;    // By peer. Empty if there were none.
  std::vector<uint32_t> receives;
  std::vector<Operation> operations;  // The last ones, by ticket.
};

struct Wait {
  int32_t thread = 0;
  std::string call;
  Time since = 0;
  Time until = 0;  // When it ended, or was last seen.
  bool ended = false;
  bool polling = false;
  bool inferred = false;  // No wait was recorded, only an operation that was not seen to finish.
  Place place{};
  std::vector<Behind> behind;  // `communicator` is an index into Process::members.
};

struct Thread {
  int32_t id = 0;
  std::string name;
  bool ended = false;
  CallRecord last{};
  trace::Stack python;  // Where it was last seen, if that is after its last call began.
};

// Turns a module's path and an address in it into frames, the inlined ones first.
using Resolver = std::function<trace::Stack(const std::string& module, uint64_t address)>;

struct Process {
  std::string host;
  int32_t pid = 0;
  int32_t rank = -1;
  int32_t world_size = 0;
  Time session = 0;
  Time last_seen = 0;
  Time stall_limit = trace::kForever;
  bool exited = false;
  bool overflowed = false;
  bool whole = true;  // Its dump begins with its first operation.
  std::vector<Thread> threads;
  std::vector<Member> members;
  std::vector<Wait> waits;
  std::vector<CallRecord> calls;
  std::function<trace::Stack(Place, const Resolver&)> stack_at;
};

// A communicator that dumps speak of.
struct Group {
  std::string name;
  std::vector<int32_t> ranks;  // Empty for the whole job, or if no dump lists them.
  bool is_pair = false;        // The sends and receives between two ranks of a process group.
};

struct Job {
  std::vector<std::string> command;  // That `rankle watch` was given, if it is known.
  std::vector<Process> processes;
  std::map<uint64_t, Group> groups;  // By Member::communicator.
  std::map<uint64_t, Form> forms;    // By a hash of their content. Operations point here.
  std::vector<std::string> notes;
  size_t unusable_files = 0;

  Job() = default;
  Job(Job&&) = default;
  Job& operator=(Job&&) = default;
};

// The interpreter, and what is installed for it: code that a reader passes over.
inline bool belongs_to_python(std::string_view path) {
  for (const std::string_view part : {"/bin/python", "/lib/python", "/libpython", "/libffi.", "-packages/"}) {
    if (path.find(part) != std::string_view::npos) return true;
  }
  return path.starts_with('<');
}

inline trace::Frame python_frame(std::string_view function, std::string_view file, uint32_t line) {
  return {std::string(function), std::string(file), line, "", true, belongs_to_python(file)};
}

// Each adds one process to the job, or throws trace::UsageError and adds none.
void read_ring(std::string_view content, Job& job);
void read_flight_record(std::string_view content, int32_t rank, Job& job);
// Call it once, when every dump has been read.
void align_flight_records(Job& job);

}  // namespace rankle::watch
