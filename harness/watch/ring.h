// The file that each watched process keeps: plain data of one size, which the process updates in place.
//
// A process numbers its NCCL operations from 1, across all communicators. That number is the operation's ticket.
// Since a communicator's operations finish in order, one ticket per communicator says how far anything has come.
#pragma once

#include <atomic>
#include <cstdint>

#include "watch/calls.h"

namespace rankle::watch {

// What `rankle watch` tells the processes of the job.
constexpr const char* kOutVariable = "RANKLE_WATCH_OUT";
constexpr const char* kLimitVariable = "RANKLE_WATCH_LIMIT";      // In nanoseconds.
constexpr const char* kSessionVariable = "RANKLE_WATCH_SESSION";  // When the command started, which also names it.
constexpr const char* kCopyVariable = "RANKLE_WATCH_COPY";        // If set, the file is never mapped.

constexpr uint64_t kRingMagic = 0x31676e69726b6e72;  // "rnkring1"
constexpr uint32_t kMaxCommunicators = 128;
constexpr uint32_t kMaxThreads = 48;
constexpr uint32_t kMaxModules = 1024;
constexpr uint32_t kMaxFrames = 30;
constexpr uint32_t kMaxBehind = 12;

using Ticket = uint64_t;
using Time = int64_t;  // Nanoseconds since 1970.

// How often a process shows that it is alive, and how often the command looks.
constexpr Time tick_for(Time stall_limit) {
  constexpr Time kShortest = 10'000'000;
  constexpr Time kLongest = 1'000'000'000;
  return stall_limit / 4 < kShortest ? kShortest : stall_limit / 4 > kLongest ? kLongest : stall_limit / 4;
}

// The last `kSize` records. A reader on any host can tell a record that was being written: its stamps differ.
template <class Record, uint32_t kSize>
struct Log {
  struct Slot {
    uint64_t head;
    Record record;
    uint64_t tail;
  };
  uint64_t count;
  Slot slots[kSize];

  uint64_t append(const Record& record) {
    const uint64_t number = std::atomic_ref(count).fetch_add(1, std::memory_order_relaxed) + 1;
    Slot& slot = slots[number % kSize];
    std::atomic_ref(slot.tail).store(number, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
    slot.record = record;
    std::atomic_ref(slot.head).store(number, std::memory_order_release);
    return number;
  }

  const Record* find(uint64_t number) const {
    const Slot& slot = slots[number % kSize];
    return number != 0 && slot.head == number && slot.tail == number ? &slot.record : nullptr;
  }

  void erase(uint64_t number) {
    if (find(number)) slots[number % kSize].head = 0;
  }

  // Calls visit(number, record), the oldest first.
  template <class Visit>
  void for_each(Visit visit) const {
    for (uint64_t age = kSize; age-- > 0;) {
      if (const Record* record = age < count ? find(count - age) : nullptr) visit(count - age, *record);
    }
  }
};

// Where a call was made: its return address, and the number of its whole stack if one was taken.
struct Place {
  uint64_t address;
  uint64_t stack;
};

struct StackRecord {
  uint64_t addresses[kMaxFrames];  // Return addresses, innermost first, up to a zero.
};

struct ModuleRecord {
  uint64_t start;
  uint64_t end;
  uint64_t bias;
  uint64_t path;  // An offset into Ring::paths.
};

// One rank of a communicator. A process with several GPUs has several for one `id`.
struct CommunicatorRecord {
  uint64_t id;   // The same in every process. 0: the record is free.
  Ticket first;  // Its initialisation.
  Ticket last;
  Ticket done;  // The last operation that the program has seen finished, through a wait or a query.
  uint64_t collectives;
  uint64_t operations;  // Sends and receives too. A group is one.
  int32_t rank;         // -1 until it is known.
  int32_t size;
  int32_t device;
  int32_t thread;     // The last one to use it.
  uint32_t counters;  // 0, or 1 + where in Ring::counters its sends to each peer are, followed by its receives.
  uint32_t closed;
};

struct OperationRecord {
  Time time;
  Place place;
  uint64_t sequence;  // Among the collectives, or the sends to or receives from this peer. 0 for initialisation.
  uint64_t number;    // CommunicatorRecord::operations at the time.
  uint64_t count;
  Ticket after;  // The latest unfinished operation of another communicator that its stream puts before it.
  int32_t thread;
  int32_t peer;  // Or the root. -1: none.
  uint32_t stream;
  CallId call;
  uint8_t communicator;
  uint8_t type : 4;       // ncclDataType_t
  uint8_t reduction : 4;  // ncclRedOp_t, or one of the two below.
};
constexpr uint8_t kNoReduction = 15;
constexpr uint8_t kCustomReduction = 14;

// The operations of one communicator that a call comes after: those from `done` on, up to `any`.
struct Behind {
  uint64_t communicator;
  Ticket done;
  Ticket named;  // It asked for those up to here.
  Ticket any;
};

struct WaitRecord {
  Time since;
  Time until;  // For a loop of queries, the last one.
  Place place;
  int32_t thread;
  CallId call;  // 0: the thread is in no call.
  uint8_t polling;
  uint8_t behind_count;
  Behind behind[kMaxBehind];
};

// A call that waits, or that orders streams.
struct CallRecord {
  Time time;
  Place place;
  uint64_t event;
  uint32_t stream;  // 0: none.
  int32_t thread;
  uint64_t call;
};

// Streams are numbered in order of creation, from kFirstStream.
constexpr uint32_t kLegacyStream = 1;
constexpr uint32_t kPerThreadStream = 2;
constexpr uint32_t kFirstStream = 3;

struct ThreadRecord {
  int32_t id;  // 0: the record is free.
  uint32_t ended;
  uint64_t calls;
  char name[16];
  CallRecord last;
  WaitRecord wait;
  uint64_t python_calls;  // `python` is current while this equals `calls`.
  char python[2048];      // In the form of Python's faulthandler.
};

struct RingHeader {
  uint64_t magic;
  uint64_t size;
  Time session;
  Time started;
  Time heartbeat;
  Time stall_limit;
  int32_t pid;
  int32_t rank;  // From the launcher's environment, or -1.
  int32_t world_size;
  uint32_t exited;
  uint32_t overflowed;  // Something did not fit a table, or passed the watcher by.
  uint32_t communicators;
  uint32_t modules;
  uint32_t path_bytes;
  uint64_t counters;
  char host[64];
};

struct Ring {
  RingHeader header;
  ThreadRecord threads[kMaxThreads];
  CommunicatorRecord communicators[kMaxCommunicators];
  Log<OperationRecord, 2048> operations;
  Log<CallRecord, 256> calls;
  Log<WaitRecord, 64> needless_waits;  // That ended, and were not short.
  Log<StackRecord, 256> stacks;
  uint32_t counters[8192];
  ModuleRecord modules[kMaxModules];
  char paths[32768];
};

}  // namespace rankle::watch
