#include "gpu/host_access.h"

#include <algorithm>

#include "gpu/access.h"
#include "gpu/shared.h"

namespace rankle::gpu {

struct Guards {
  std::vector<AllocationPtr> open;      // Wholly or in part.
  std::vector<AllocationPtr> to_close;  // Before the running stream gives way.
  std::vector<WorkPtr> queued;
  size_t prune_at = 0;
  std::vector<Range> loans;
  uint64_t faults = 0;  // On pages that had to stay closed.
  bool is_thorough = false;
  Range last_range;
  uint32_t repeats = 0;  // Of an access to that range.
  // The host counts as one more stream, whose operations are the accesses that were kept.
  Epoch last;
  Epoch last_by_a_thread;
  Clock told;  // What host functions came after.
};

namespace {

// An access on a page that stays closed costs three signals, so a schedule sees only so many. After those, it sees the
// first on each page.
constexpr uint64_t kAccessesAlwaysSeen = 64;
constexpr uint64_t kMostAccessesSeen = 2048;
constexpr uint32_t kRepeatsOfAPoll = 16;
constexpr uint32_t kSchedulesPerThoroughOne = 8;

Guards& guards() {
  if (process().guards == nullptr) process().guards = std::make_shared<Guards>();
  return *process().guards;
}

uint64_t page_of(uint64_t address) { return address / kPageBytes * kPageBytes; }
Range pages_of(Range range) { return {page_of(range.begin), whole_pages(range.end)}; }
Range common(Range a, Range b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }
bool is_empty(Range range) { return range.begin >= range.end; }
bool is_stream_at_work() { return thread().serves_stream && !thread().in_host_function; }

AllocationPtr find_guarded(Range range) {
  if (process().memory == nullptr) return nullptr;
  const AllocationPtr allocation = memory().near(range.begin);
  return allocation != nullptr && !is_empty(common(allocation->guard.pages, range)) ? allocation : nullptr;
}

void set_rights(const AllocationPtr& allocation, Range pages, Rights rights) {
  pages = common(pages, allocation->guard.pages);
  if (is_empty(pages)) return;
  platform::protect(pages.begin, pages.end - pages.begin, rights);
  for (const Range& loan : guards().loans) {
    const Range lent = common(pages, pages_of(loan));
    if (rights != Rights::kAll && !is_empty(lent)) platform::protect(lent.begin, lent.end - lent.begin, Rights::kAll);
  }
}

void open_pages(const AllocationPtr& allocation, Range pages, Rights rights) {
  set_rights(allocation, pages, rights);
  allocation->guard.closed = false;
  if (!std::exchange(allocation->guard.listed, true)) guards().open.push_back(allocation);
}

void close_pages(const AllocationPtr& allocation) {
  if (!std::exchange(allocation->guard.closed, true)) set_rights(allocation, allocation->guard.pages, Rights::kNothing);
  allocation->guard.readable.clear();
}

// A kernel's pointers are not known until it runs. PyTorch's operators and collectives say what they use.
bool may_use_anything(const Work& work) {
  return work.task.type == cudaGraphNodeTypeKernel && work.task.origin.operation == nullptr &&
         work.collective == nullptr;
}

Clock host_clock() {
  Clock clock = process().clock;
  clock.join(guards().told);
  return clock;
}

// What the host can do to the range without racing with work that has yet to finish.
Rights rights_by_queued_work(Range range) {
  std::erase_if(guards().queued, [](const WorkPtr& work) { return work->done; });
  Rights rights = Rights::kAll;
  for (const WorkPtr& work : guards().queued) {
    if (may_use_anything(*work)) return Rights::kNothing;
    for (const Reach& reach : work->task.reach) {
      if (!is_empty(common(reach.range, range)))
        rights = std::min(rights, reach.writes ? Rights::kNothing : Rights::kRead);
    }
  }
  return rights;
}

Rights rights_for(const Allocation& allocation, Range range) {
  const Clock clock = host_clock();
  if (allocation.shadow.find_conflict(range, Use::kRead, clock, kNone)) return Rights::kNothing;
  const bool was_read = allocation.shadow.find_conflict(range, Use::kWrite, clock, kNone).has_value();
  return std::min(rights_by_queued_work(range), was_read ? Rights::kRead : Rights::kAll);
}

// Bytes that a kernel writes with atomic or volatile stores may be a flag that the host polls.
void acquire_flags(const Allocation& allocation, Range range) {
  Clock learned;
  allocation.shadow.for_each(range, [&](const Shadow::Visit& visit) {
    if (visit.use != Use::kAtomic || host_clock().covers(visit.epoch)) return;
    learned.join(visit.stream->clock);
    learned.join(visit.epoch);
  });
  if (learned.entries().empty()) return;
  note_flag_shared_with_host();
  platform::touch(subtopic(process().topic, "atomics"), Access::kRead);
  process().clock.join(learned);
}

void keep(Allocation& allocation, Range range, Use use, const Origin& origin) {
  Epoch& last = guards().last;
  if (last.sequence++ == 0) last.slot = shared().slots++;
  if (!thread().in_host_function) guards().last_by_a_thread = last;
  process().clock.join(last);
  allocation.guard.shadow.record({range, use, last, nullptr, origin});
}

bool can_see_another_access() {
  Guards& all = guards();
  if (all.repeats >= kRepeatsOfAPoll) return false;
  if (++all.faults == kAccessesAlwaysSeen + 1)
    all.is_thorough = platform::sample(kSchedulesPerThoroughOne).value_or(0) == 0;
  return all.faults <= (all.is_thorough ? kMostAccessesSeen : kAccessesAlwaysSeen);
}

}  // namespace

void begin_guarding(const AllocationPtr& allocation) {
  if (allocation->kind == MemoryKind::kDevice || first_edition()) return;
  const Range range = allocation->range;
  // With its margin, so that the kernel can keep closed neighbours as one mapping.
  Range pages{range.begin, whole_pages(range.end) + kPageBytes};
  if (allocation->kind == MemoryKind::kRegistered) {
    // A page that it shares may hold a stack, and a read-only file could not be opened again.
    const bool read_only = (allocation->flags & cudaHostRegisterReadOnly) != 0;
    pages = read_only ? Range{} : Range{whole_pages(range.begin), page_of(range.end)};
    if (pages != range) {
      platform::journal().note_unsearched(
          "The host's loads and stores of memory from cudaHostRegister were not checked where it is read-only or fills "
          "only part of a page. Register whole pages, or use cudaMallocHost.",
          world::Risk::kCouldHideBug);
    }
  }
  if (is_empty(pages)) return;
  allocation->guard = {.pages = pages, .listed = true};
  guards().open.push_back(allocation);
}

void end_guarding(Allocation& allocation) {
  Guard& guard = allocation.guard;
  if (is_empty(guard.pages)) return;
  const bool is_programs = allocation.kind == MemoryKind::kRegistered;
  platform::protect(guard.pages.begin, guard.pages.end - guard.pages.begin,
                    is_programs ? Rights::kAll : Rights::kNothing);
  std::erase_if(guards().open, [&](const AllocationPtr& other) { return other.get() == &allocation; });
  guard = {.pages = is_programs ? Range{} : guard.pages, .closed = true};
}

void guard_for_queued(const WorkPtr& work) {
  if (process().guards == nullptr) return;
  Guards& all = guards();
  bool matters = may_use_anything(*work);
  if (matters) {
    for (const AllocationPtr& allocation : std::exchange(all.open, {})) {
      allocation->guard.listed = false;
      close_pages(allocation);
    }
  }
  for (const Reach& reach : work->task.reach) {
    const AllocationPtr allocation = find_guarded(reach.range);
    if (allocation != nullptr) close_pages(allocation);
    matters |= allocation != nullptr;
  }
  if (!matters) return;
  if (all.queued.size() >= all.prune_at) {
    std::erase_if(all.queued, [](const WorkPtr& other) { return other->done; });
    all.prune_at = 2 * all.queued.size() + 16;
  }
  all.queued.push_back(work);
}

void guard_after_use(const AllocationPtr& allocation) {
  if (is_empty(allocation->guard.pages)) return;
  auto& to_close = guards().to_close;
  if (std::count(to_close.begin(), to_close.end(), allocation) == 0) to_close.push_back(allocation);
}

void close_behind_stream() {
  if (process().guards == nullptr) return;
  for (const AllocationPtr& allocation : guards().to_close) close_pages(allocation);
  guards().to_close.clear();
}

void follow_host(Work& work) {
  if (process().guards != nullptr) work.clock.join(guards().last);
}

void enter_host_function(const Work& work) {
  thread().in_host_function = true;
  if (process().guards == nullptr) return;
  guards().told.join(work.clock);
  guards().told.join(work.epoch);
}

void leave_host_function(Work& work) {
  thread().in_host_function = false;
  if (process().guards != nullptr && !work.clock.covers(guards().last_by_a_thread)) {
    platform::journal().note_unsearched(
        "The host used pinned or managed memory while a host function was unfinished. The function may have waited for "
        "that, so the work behind it was not checked against those accesses.",
        world::Risk::kCouldHideBug);
  }
  follow_host(work);
}

void note_flag_shared_with_host() {
  platform::journal().note_unsearched(
      "The host used bytes that a kernel writes with atomic or volatile stores, without waiting for the kernel. That "
      "was taken as synchronisation through a flag, and not as a race.",
      world::Risk::kCouldHideBug);
}

bool is_guarded(uint64_t address) { return find_guarded({address, address + 1}) != nullptr; }

void access_from_host(Range range, Use use, uint64_t site) {
  const AllocationPtr allocation = find_guarded(range);
  if (allocation == nullptr || is_stream_at_work()) return;
  range = common(range, allocation->range);
  const auto origin = [&] {
    return Origin{.call = thread().in_host_function ? "a host function" : "the host",
                  .site = site,
                  .stack = detailed() ? platform::capture_stack() : 0,
                  .actor = platform::self()};
  };
  if (!allocation->live) {
    report_bad_address(origin(), text("the host ", use == Use::kRead ? "reads" : "writes", " bytes"), range.begin);
  }
  if (is_empty(range)) return;
  guards().repeats = std::exchange(guards().last_range, range) == range ? guards().repeats + 1 : 0;
  acquire_flags(*allocation, range);
  if (const auto first = allocation->shadow.find_conflict(range, use, host_clock(), kNone)) {
    report_race(*allocation, *first, {range, use, {}, nullptr, origin()});
  }
  if (rights_by_queued_work(range) < (use == Use::kRead ? Rights::kRead : Rights::kAll)) {
    keep(*allocation, range, use, origin());
  }
}

bool try_to_open(uint64_t address) {
  const AllocationPtr allocation = find_guarded({address, address + 1});
  if (is_stream_at_work()) {
    open_pages(allocation, allocation->guard.pages, Rights::kAll);
    guard_after_use(allocation);
    return true;
  }
  for (const uint64_t span : {uint64_t{1} << 62, kPageBytes << 10, kPageBytes << 5, kPageBytes}) {
    const Range pages = common({address / span * span, (address / span + 1) * span}, allocation->guard.pages);
    if (rights_for(*allocation, pages) != Rights::kAll) continue;
    open_pages(allocation, pages, Rights::kAll);
    return true;
  }
  const Range page = pages_of({address, address + 1});
  // The page may have been closed only for being part of its allocation. If this is a store, it faults again.
  if (rights_for(*allocation, page) == Rights::kRead && allocation->guard.readable.insert(page.begin).second) {
    open_pages(allocation, page, Rights::kRead);
    return true;
  }
  if (can_see_another_access()) return false;
  platform::journal().note_unsearched(
      "The host made many loads and stores on pages of pinned or managed memory that unfinished GPU work could use. "
      "Of the later ones, some schedules checked only the first on each page.",
      world::Risk::kCouldHideBug);
  acquire_flags(*allocation, page);
  open_pages(allocation, page, Rights::kAll);
  return true;
}

void lend_pages(Range range) {
  guards().loans.push_back(range);
  if (const AllocationPtr allocation = find_guarded(range)) set_rights(allocation, pages_of(range), Rights::kAll);
}

void take_back_pages(Range range) {
  auto& loans = guards().loans;
  loans.erase(std::find(loans.begin(), loans.end(), range));
  const AllocationPtr allocation = find_guarded(range);
  if (allocation == nullptr) return;
  const Range pages = pages_of(range);
  set_rights(allocation, pages, allocation->guard.closed ? Rights::kNothing : rights_for(*allocation, pages));
}

}  // namespace rankle::gpu
