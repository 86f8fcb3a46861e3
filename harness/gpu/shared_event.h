// Events between processes. A record that this process made is ordinary work; these stand in for another's.
#pragma once

#include "gpu/shared.h"
#include "gpu/stream.h"

namespace rankle::gpu {

struct SharedRecord {
  Topic topic = kNoTopic;
  ProcessId process = kNone;
  ActorId stream = kNone;
  bool done = false;
  Nanos time = 0;
  SharedVector<uint32_t> clock;  // What it came after.
  SharedVector<ActorId> sleepers;
};

// Neither is ever freed, since any process may still look at them.
struct SharedEvent {
  uint64_t id = 0;  // What a handle holds. It is also its topic.
  ProcessId owner = kNone;
  bool destroyed = false;  // By its owner.
  uint64_t records = 0;
  SharedRecord* last = nullptr;
};

SharedEvent& make_shared_event();
// Null if no handle has this number.
SharedEvent* find_shared_event(uint64_t id);

WorkPtr record_shared(SharedEvent& event, Stream& stream);
Task wait_task(SharedRecord& record);
void synchronize(SharedRecord& record);
cudaError_t query(const SharedRecord& record);

}  // namespace rankle::gpu
