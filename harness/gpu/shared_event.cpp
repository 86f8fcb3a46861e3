#include "gpu/shared_event.h"

#include "gpu/sharing.h"

namespace rankle::gpu {
namespace {

Blocked explain_record(const SharedRecord& record) {
  const bool is_alive = platform::fate(record.process) == platform::Fate::kAlive;
  return {.what = text("an event that process ", record.process, " recorded",
                       is_alive ? "" : " and left unfinished at its end"),
          .blockers = {is_alive ? record.stream : kNone}};
}

// Takes one step, whether it has to wait or not.
void await_record(SharedRecord& record, trace::OpKind kind, const Origin& origin) {
  if (record.done) platform::step(kind, origin, kNoTopic, Access::kRead);
  while (!record.done) {
    record.sleepers.push_back(platform::self());
    platform::block({origin, [&] { return explain_record(record); }});
    std::erase(record.sleepers, platform::self());
  }
  platform::follow(record.topic);
}

void learn_record(const SharedRecord& record) {
  platform::advance_clock(record.time);
  platform::touch(current_context().topic, Access::kWrite);
  process().clock.join(record.clock);
  exchange_clocks(Access::kWrite);
}

}  // namespace

SharedEvent& make_shared_event() {
  SharedEvent& event = *make_in_shared_memory<SharedEvent>();
  event.id = subtopic(process().topic, "export", ++process().exports);
  event.owner = process().owner;
  return *(shared().events[event.id] = &event);
}

SharedEvent* find_shared_event(uint64_t id) {
  const auto entry = shared().events.find(id);
  return entry != shared().events.end() ? entry->second : nullptr;
}

WorkPtr record_shared(SharedEvent& event, Stream& stream) {
  SharedRecord& record = *make_in_shared_memory<SharedRecord>();
  record.topic = subtopic(event.id, "record", platform::searches_exhaustively() ? ++event.records : 0);
  record.process = process().owner;
  const WorkPtr queued = enqueue(stream, {here(), cudaGraphNodeTypeEmpty, [&record](Work& work) {
                                            Clock clock = work.clock;
                                            clock.join(work.epoch);
                                            raise_clock(record.clock, clock.entries());
                                            record.time = std::max(work.time, work.seen_at);
                                            record.done = true;
                                            platform::touch(record.topic, Access::kWrite);
                                            for (const ActorId sleeper : record.sleepers) platform::wake(sleeper);
                                          }});
  record.stream = stream.actor;
  event.last = &record;
  return queued;
}

Task wait_task(SharedRecord& record) {
  return {here(), cudaGraphNodeTypeEmpty, [&record](Work& work) {
            await_record(record, trace::OpKind::kGpuWork, work.task.origin);
            work.clock.join(record.clock);
            work.seen_at = std::max(work.seen_at, record.time);
          }};
}

void synchronize(SharedRecord& record) {
  await_record(record, trace::OpKind::kGpuCall, thread().origin);
  learn_record(record);
}

cudaError_t query(const SharedRecord& record) {
  platform::touch(record.topic, Access::kRead);
  if (!record.done) {
    platform::note_poll(detailed() ? explain_record(record).what : "", Hang::kPlain);
    return cudaErrorNotReady;
  }
  learn_record(record);
  return process().sticky_error;
}

}  // namespace rankle::gpu
