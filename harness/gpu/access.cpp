#include "gpu/access.h"

#include "gpu/host_access.h"
#include "gpu/sharing.h"
#include "gpu/virtual_memory.h"

namespace rankle::gpu {
namespace {

using trace::FindingKind;

const char* verb(Use use) { return use == Use::kRead ? "reads" : use == Use::kWrite ? "writes" : "atomically updates"; }

std::string who(const Origin& origin, const Stream* stream) {
  return stream != nullptr ? text(describe(origin), " on ", stream->name) : describe(origin);
}

std::string describe_allocation(const Allocation& allocation) {
  constexpr const char* kKinds[] = {"device", "managed", "pinned", "registered"};
  return text("an allocation of ", allocation.range.end - allocation.range.begin, " bytes of ",
              kKinds[static_cast<int>(allocation.kind)], " memory");
}

void add_life(const Allocation& allocation) {
  add_evidence(text("allocated by ", allocation.made.call), allocation.made);
  if (allocation.freed.actor != kNone) add_evidence(text("freed by ", allocation.freed.call), allocation.freed);
}

[[noreturn]] void report_use(const Origin& origin, const Allocation* allocation, const std::string& summary) {
  add_evidence(describe(origin), origin);
  if (allocation != nullptr) add_life(*allocation);
  platform::report(FindingKind::kFailure, summary, origin.site);
}

// A part of a range that one shadow covers.
struct Piece {
  Range in_shadow() const { return {range.begin - base, range.end - base}; }

  std::optional<Shadow::Visit> find_conflict(Use use, const Clock& clock, uint32_t slot) const {
    std::optional<Shadow::Visit> found = shadow.find_conflict(in_shadow(), use, clock, slot);
    if (found.has_value()) found->range = {found->range.begin + base, found->range.end + base};
    return found;
  }

  Range range;
  Shadow& shadow;
  SharedMemory* shared = nullptr;
  uint64_t base = 0;  // The address that the shadow counts from.
};

// A reservation's range must be mapped.
template <class Take>
void for_each_piece(Allocation& allocation, Range range, Take take) {
  if (!allocation.has_shared_pages) return take(Piece{range, allocation.shadow});
  if (!allocation.reserved)
    return take(Piece{range, allocation.shared->shadow, allocation.shared, allocation.range.begin});
  while (range.begin < range.end) {
    const Mapping& mapping = *find_mapping(allocation, range.begin);
    const Range part{range.begin, std::min(range.end, mapping.range.end)};
    SharedMemory* shared = mapping.block->shared;
    take(shared != nullptr ? Piece{part, shared->shadow, shared, mapping.range.begin} : Piece{part, allocation.shadow});
    range.begin = part.end;
  }
}

void check_against_host(Allocation& allocation, Work& work, const Shadow::Visit& visit) {
  const auto first = allocation.guard.shadow.find_conflict(visit.range, visit.use, work.clock, kNone);
  if (!first.has_value()) return;
  if (visit.use != Use::kAtomic) report_race(allocation, *first, visit);
  note_flag_shared_with_host();
  follow_host(work);
}

const char* advice_for(const Shadow::Visit& first, const Shadow::Visit& second) {
  const bool in_pytorch = first.origin.operation != nullptr || second.origin.operation != nullptr;
  if (first.stream == nullptr || second.stream == nullptr) {
    return in_pytorch ? "Call synchronize() on the stream, or on an event, before the memory is used again."
                      : "Wait with cudaStreamSynchronize or cudaEventSynchronize before the memory is used again.";
  }
  if (!in_pytorch)
    return "Record an event after the earlier operation, and give it to cudaStreamWaitEvent before the later.";
  const Shadow::Visit& queued_later = first.origin.step > second.origin.step ? first : second;
  if (queued_later.use == Use::kRead)
    return "Call wait_stream on the reader's stream, with the writer's, before the read.";
  return "If the tensor was freed in between, the caching allocator gave its block to a new one: call record_stream on "
         "it, with the stream that still uses it. Otherwise the later writer's stream must wait for the other.";
}

}  // namespace

void report_race(const Allocation& allocation, const Shadow::Visit& first, const Shadow::Visit& second) {
  const std::string earlier = text(who(first.origin, first.stream), " ", verb(first.use));
  const std::string later = text(who(second.origin, second.stream), " ", verb(second.use));
  const std::string bytes =
      text(first.range.end - first.range.begin, " bytes at offset ", first.range.begin - allocation.range.begin);
  add_evidence(text(earlier, " ", bytes), first.origin);
  add_evidence(text(later, " them"), second.origin);
  add_life(allocation);
  world::Journal& journal = platform::journal();
  journal.add(world::Note{.kind = world::NoteKind::kAdvice, .text = journal.intern(advice_for(first, second))});
  platform::report(FindingKind::kStreamRace,
                   text(earlier, " ", bytes, " of ", describe_allocation(allocation), " that ", later,
                        ", and no event or wait orders the two"),
                   trace::mix(0, first.origin.site) + trace::mix(0, second.origin.site));
}

void access(Work& work, Range range, Use use) {
  if (range.begin == range.end) return;
  const AllocationPtr allocation = check_range(work, range, use);
  const Shadow::Visit visit{range, use, work.epoch, work.stream, work.task.origin};
  check_against_host(*allocation, work, visit);
  guard_after_use(allocation);
  for_each_piece(*allocation, range, [&](const Piece& piece) {
    if (const auto first = piece.find_conflict(use, work.clock, work.epoch.slot))
      report_race(*allocation, *first, visit);
    if (piece.shared == nullptr) return piece.shadow.record({piece.range, use, work.epoch, work.stream, visit.origin});
    if (use == Use::kAtomic) platform::touch(piece.shared->id, Access::kWrite);
    piece.shadow.record({piece.in_shadow(), use, work.epoch, nullptr, shared_origin(visit.origin, work.stream)});
  });
}

AllocationPtr check_range(const Work& work, Range range, Use use) {
  AllocationPtr allocation = memory().near(range.begin);
  if (allocation == nullptr || range.end > allocation->range.end || range.end < range.begin ||
      (allocation->reserved && usable_from(*allocation, range.begin, range.end, nullptr).end < range.end)) {
    report_bad_address(work.task.origin,
                       text(who(work.task.origin, work.stream), " ", verb(use), " ", range.end - range.begin, " bytes"),
                       range.begin);
  }
  if (allocation->reserved && use != Use::kRead && is_read_only(*allocation, range, *work.stream->context)) {
    report_use(work.task.origin, allocation.get(),
               text(who(work.task.origin, work.stream), " writes to memory that cuMemSetAccess has made read-only"));
  }
  check_is_alive(*allocation, work);
  return allocation;
}

void acquire(Work& work, Range range) {
  const AllocationPtr allocation = check_range(work, range, Use::kRead);
  if (allocation->kind != MemoryKind::kDevice) follow_host(work);
  for_each_piece(*allocation, range, [&](const Piece& piece) {
    if (piece.shared != nullptr) platform::touch(piece.shared->id, Access::kRead);
    while (const auto writer = piece.find_conflict(Use::kRead, work.clock, work.epoch.slot))
      work.clock.join(writer->epoch);
  });
}

void check_is_alive(const Allocation& allocation, const Work& work) {
  const bool after_birth = allocation.born.slot == work.epoch.slot || work.clock.covers(allocation.born);
  if (allocation.live && is_import(allocation) && allocation.shared->freed.has_value()) {
    const Origin& freed = *allocation.shared->freed;
    add_evidence(text("freed by ", freed.call), freed);
    report_use(work.task.origin, &allocation,
               text(who(work.task.origin, work.stream), " uses freed memory: ", describe_allocation(allocation),
                    ", which ", freed.call, " has freed"));
  }
  if (allocation.live && after_birth) return;
  const bool was_freed = !allocation.live && allocation.freed.actor != kNone;
  report_use(work.task.origin, &allocation,
             text(who(work.task.origin, work.stream), " uses ", was_freed ? "freed memory: " : "",
                  describe_allocation(allocation),
                  was_freed ? text(", which ", allocation.freed.call, " has freed")
                            : text(", but nothing orders it after the ", allocation.made.call, " that makes it")));
}

void check_free_is_last(Allocation& allocation, Range range, const Clock& clock, uint32_t slot) {
  std::optional<Shadow::Visit> use;
  for_each_piece(allocation, range, [&](const Piece& piece) {
    // Unless its owner frees it, shared memory lives on at its other addresses.
    const bool lives_on = piece.shared != nullptr && (allocation.reserved || is_import(allocation));
    if (!use.has_value() && !lives_on) use = piece.find_conflict(Use::kWrite, clock, slot);
  });
  if (!use) return;
  report_use(use->origin, &allocation,
             text(who(use->origin, use->stream), " can use freed memory: nothing orders it before the ",
                  allocation.freed.call, " of ", describe_allocation(allocation)));
}

void report_bad_address(const Origin& origin, std::string_view what, uint64_t address) {
  const AllocationPtr allocation = memory().near(address);
  std::string where = "that is not device or pinned memory";
  if (allocation == nullptr) {
    if (memory().owns(address)) where = "that is out of bounds or was freed";
    where = text("at an address ", where);
  } else if (allocation->reserved) {
    where = "at reserved addresses that are not mapped, or that cuMemSetAccess has not opened to this GPU";
  } else if (allocation->live || allocation->freed.actor == kNone) {
    where =
        text("out of bounds, at offset ", address - allocation->range.begin, " of ", describe_allocation(*allocation));
  } else {
    where =
        text("in freed memory: ", describe_allocation(*allocation), ", which ", allocation->freed.call, " has freed");
  }
  report_use(origin, allocation.get(), text(what, " ", where));
}

}  // namespace rankle::gpu
