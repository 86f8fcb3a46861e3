#include "gpu/access.h"

#include "gpu/virtual_memory.h"

namespace rankle::gpu {
namespace {

using trace::FindingKind;

const char* verb(Use use) { return use == Use::kRead ? "reads" : use == Use::kWrite ? "writes" : "atomically updates"; }

std::string who(const Origin& origin, const Stream& stream) { return text(describe(origin), " on ", stream.name); }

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

[[noreturn]] void report_race(const Allocation& allocation, const Shadow::Visit& first, const Work& work, Use use) {
  const std::string earlier = text(who(first.origin, *first.stream), " ", verb(first.use));
  const std::string later = text(who(work.task.origin, *work.stream), " ", verb(use));
  const std::string bytes =
      text(first.range.end - first.range.begin, " bytes at offset ", first.range.begin - allocation.range.begin);
  add_evidence(text(earlier, " ", bytes), first.origin);
  add_evidence(text(later, " them"), work.task.origin);
  add_life(allocation);
  platform::report(FindingKind::kStreamRace,
                   text(earlier, " ", bytes, " of ", describe_allocation(allocation), " that ", later,
                        ", and no event or wait orders the two"),
                   trace::mix(0, first.origin.site) + trace::mix(0, work.task.origin.site));
}

}  // namespace

void access(const Work& work, Range range, Use use) {
  if (range.begin == range.end) return;
  const AllocationPtr allocation = check_range(work, range, use);
  if (const auto first = allocation->shadow.find_conflict(range, use, work.clock, work.epoch.slot)) {
    report_race(*allocation, *first, work, use);
  }
  allocation->shadow.record({range, use, work.epoch, work.stream, work.task.origin});
}

AllocationPtr check_range(const Work& work, Range range, Use use) {
  AllocationPtr allocation = memory().near(range.begin);
  if (allocation == nullptr || range.end > allocation->range.end || range.end < range.begin ||
      (allocation->reserved && usable_from(*allocation, range.begin, range.end, nullptr).end < range.end)) {
    report_bad_address(
        work.task.origin,
        text(who(work.task.origin, *work.stream), " ", verb(use), " ", range.end - range.begin, " bytes"), range.begin);
  }
  check_is_alive(*allocation, work);
  return allocation;
}

void acquire(Work& work, Range range) {
  const AllocationPtr allocation = check_range(work, range, Use::kRead);
  while (const auto writer = allocation->shadow.find_conflict(range, Use::kRead, work.clock, work.epoch.slot)) {
    work.clock.join(writer->epoch);
  }
}

void check_is_alive(const Allocation& allocation, const Work& work) {
  const bool after_birth = allocation.born.slot == work.epoch.slot || work.clock.covers(allocation.born);
  if (allocation.live && after_birth) return;
  const bool was_freed = !allocation.live && allocation.freed.actor != kNone;
  report_use(work.task.origin, &allocation,
             text(who(work.task.origin, *work.stream), " uses ", was_freed ? "freed memory: " : "",
                  describe_allocation(allocation),
                  was_freed ? text(", which ", allocation.freed.call, " has freed")
                            : text(", but nothing orders it after the ", allocation.made.call, " that makes it")));
}

void check_free_is_last(const Allocation& allocation, Range range, const Clock& clock, uint32_t slot) {
  const auto use = allocation.shadow.find_conflict(range, Use::kWrite, clock, slot);
  if (!use) return;
  report_use(use->origin, &allocation,
             text(who(use->origin, *use->stream), " can use freed memory: nothing orders it before the ",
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
