#include "runtime/core/restore/mappings.h"

#include <sys/mman.h>

#include <utility>

#include "runtime/base/maps.h"
#include "runtime/core/hooks.h"

namespace rankle::runtime {
namespace {

constexpr uintptr_t kStackGrowth = 8 << 20;
constexpr long kLargestToRead = 64 << 20;
constexpr int kPlainMemory = MAP_PRIVATE | MAP_ANONYMOUS;
constexpr int kOpen = PROT_READ | PROT_WRITE;

AddressRange pages_at(long address, long size) {
  return {page_of(address), round_up_to_page(static_cast<uintptr_t>(address) + size)};
}

AddressRange overlap(AddressRange a, AddressRange b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }

bool is_same(const RealCall& a, const RealCall& b) {
  return a.number == b.number && std::equal(a.arg, a.arg + (a.number == SYS_mmap ? 4 : 3), b.arg);
}

void discard(AddressRange range) {
  if (!range.empty()) traceless_sys(SYS_madvise, range.begin, range.size(), MADV_DONTNEED);
}

}  // namespace

bool Mappings::start(long parent, long own_map, long parents_map) {
  pages_.start(parent, own_map, parents_map);
  first_break_ = asked_break_ = real_break_ = traceless_sys(SYS_brk, 0);
  unchanged_ = UINT32_MAX;
  keeps_ = true;
  bool fits = true;
  const auto add = [&](const Mapping& mapping) {
    if (!(fits &= !old_.full())) return;
    const bool is_plain = mapping.path.empty() && !mapping.shared;
    old_.push_back({mapping.range, mapping.rights,
                    is_plain                   ? Old::kPlain
                    : mapping.path == "[heap]" ? Old::kHeap
                                               : Old::kOther});
    has_private_file_ |= is_put_back(mapping.path);
    if (!mapping.writable() || mapping.shared) return;
    const uintptr_t begin = mapping.range.begin;
    if (mapping.path == "[stack]") fits &= pages_.add_fresh_range({begin - kStackGrowth, begin});
    fits &= pages_.add_old_range(mapping.range);
  };
  return for_each_mapping(lines_, add) && fits;
}

const Mappings::Old* Mappings::first_old_from(uintptr_t address) const {
  return std::ranges::upper_bound(old_, address, {}, [](const Old& old) { return old.range.end; });
}

bool Mappings::is_old_code(uintptr_t address) const {
  const Old* old = first_old_from(address);
  return old != old_.end() && old->range.holds(address) && old->kind == Old::kOther;
}

std::optional<long> Mappings::change(const RealCall& call) {
  if (can_keep(call)) return repeat_or_keep(call);
  switch (call.number) {
    case SYS_mmap:
      return map(call);
    case SYS_munmap:
      return unmap(call);
    case SYS_mremap:
      return remap(call);
    case SYS_mprotect:
      return protect(call);
    case SYS_madvise:
      return advise(call);
    default:
      return move_break(call.arg[0]);
  }
}

bool Mappings::can_keep(const RealCall& call) const {
  if (!keeps_ || asked_ == kept_.capacity()) return false;
  if (call.number == SYS_mmap) {
    // Until it is asked for, a kept mprotect allows too much. glibc opens a stack at once.
    const bool is_stack = call.arg[2] == PROT_NONE && (call.arg[3] & MAP_STACK) != 0;
    return call.arg[0] == 0 && (call.arg[1] <= kLargestToRead || pages_.skips_holes()) &&
           (call.arg[2] == kOpen || is_stack) &&
           (static_cast<int>(call.arg[3]) & ~(MAP_STACK | MAP_NORESERVE)) == kPlainMemory;
  }
  if (call.number != SYS_mprotect || call.arg[2] != kOpen || asked_ == 0 || unchanged_ < asked_) return false;
  const Kept& last = kept_[asked_ - 1];
  const AddressRange range = pages_at(call.arg[0], call.arg[1]);
  return last.call.number == SYS_mmap && last.call.arg[2] == PROT_NONE && overlap(range, last.range) == range;
}

std::optional<long> Mappings::repeat_or_keep(const RealCall& call) {
  if (asked_ == kept_.size() || !is_same(kept_[asked_].call, call)) {
    drop_kept_from(asked_);
    const long result = call.run();
    if (result < 0) return result;
    const AddressRange range = pages_at(call.number == SYS_mmap ? result : call.arg[0], call.arg[1]);
    if (call.arg[2] == kOpen && !pages_.add_fresh_range(range)) unchanged_ = std::min(unchanged_, asked_);
    kept_.push_back({call, range});
  }
  const Kept& kept = kept_[asked_++];
  return call.number == SYS_mmap ? static_cast<long>(kept.range.begin) : 0;
}

void Mappings::drop_kept_from(uint32_t first) {
  for (; kept_.size() > first; kept_.pop_back()) {
    const auto& [call, range] = kept_.back();
    pages_.remove_fresh_range(range);
    if (call.number == SYS_mmap) {
      traceless_sys(SYS_munmap, range.begin, range.size());
    } else {
      discard(range);
      traceless_sys(SYS_mprotect, range.begin, range.size(), PROT_NONE);
    }
  }
}

// Where later mappings land depends on this call, which the next schedule may not make.
void Mappings::end_keeping() {
  drop_kept_from(asked_);
  keeps_ = false;
}

bool Mappings::prepare_for(Loss loss, AddressRange range) {
  if (loss == Loss::kMapping) {
    if (!overlap(range, {round_up_to_page(first_break_), round_up_to_page(real_break_)}).empty()) return false;
    const auto is_hit = [&](const Kept& kept) { return !overlap(kept.range, range).empty(); };
    if (const Kept* hit = std::ranges::find_if(kept_, is_hit); hit != kept_.end()) {
      drop_kept_from(asked_);
      unchanged_ = std::min<uint32_t>(unchanged_, hit - kept_.begin());
      keeps_ = false;
    }
  }
  for (const Old* old = first_old_from(range.begin); old != old_.end() && old->range.begin < range.end; ++old) {
    const Old part{overlap(old->range, range), old->rights, old->kind};
    if (part.kind == Old::kOther || (part.kind == Old::kHeap && loss == Loss::kMapping)) return false;
    if (std::ranges::find(changed_, part) != changed_.end()) continue;
    const bool is_open = (part.rights & kOpen) == kOpen;
    if (!(is_open ? pages_.add_parents_pages(part.range) : pages_.parent_has_no_pages(part.range))) return false;
    if (loss == Loss::kContents) continue;
    if (changed_.full()) return false;
    changed_.push_back(part);
  }
  return true;
}

long Mappings::note_fleeting(long address, long size) {
  if (address >= 0) fleeting_.push_back(pages_at(address, size));
  return address;
}

std::optional<long> Mappings::map(const RealCall& call) {
  end_keeping();
  const AddressRange range = pages_at(call.arg[0], call.arg[1]);
  if (fleeting_.full() || (call.arg[3] & MAP_GROWSDOWN) != 0) return std::nullopt;
  if ((call.arg[3] & MAP_FIXED) == 0) return note_fleeting(call.run(), call.arg[1]);
  if (!prepare_for(Loss::kMapping, range)) return std::nullopt;
  // The dynamic loader lays a library's segments over its first mapping.
  const bool is_covered = !fleeting_.empty() && overlap(fleeting_.back(), range) == range;
  return is_covered ? call.run() : note_fleeting(call.run(), call.arg[1]);
}

std::optional<long> Mappings::unmap(const RealCall& call) {
  end_keeping();
  const AddressRange range = pages_at(call.arg[0], call.arg[1]);
  if (!prepare_for(Loss::kMapping, range)) return std::nullopt;
  const long result = call.run();
  if (result == 0) fleeting_.resize(std::remove(fleeting_.begin(), fleeting_.end(), range) - fleeting_.begin());
  return result;
}

std::optional<long> Mappings::remap(const RealCall& call) {
  end_keeping();
  const bool has_target = (call.arg[3] & MREMAP_FIXED) != 0;
  if (fleeting_.full() || !prepare_for(Loss::kMapping, pages_at(call.arg[0], call.arg[1])) ||
      (has_target && !prepare_for(Loss::kMapping, pages_at(call.arg[4], call.arg[2]))))
    return std::nullopt;
  return note_fleeting(call.run(), call.arg[2]);
}

std::optional<long> Mappings::protect(const RealCall& call) {
  if (!prepare_for(Loss::kMapping, pages_at(call.arg[0], call.arg[1]))) return std::nullopt;
  return call.run();
}

std::optional<long> Mappings::advise(const RealCall& call) {
  switch (call.arg[2]) {
    case MADV_DONTNEED:
    case MADV_FREE:
      if (!prepare_for(Loss::kContents, pages_at(call.arg[0], call.arg[1]))) return std::nullopt;
      [[fallthrough]];
    case MADV_NORMAL:
    case MADV_RANDOM:
    case MADV_SEQUENTIAL:
    case MADV_WILLNEED:
    case MADV_HUGEPAGE:
    case MADV_NOHUGEPAGE:
    case MADV_DONTDUMP:
    case MADV_DODUMP:
      return call.run();
    default:
      return std::nullopt;
  }
}

// The heap grows and shrinks at other moments in each schedule, and by other amounts. The kernel's only grows.
std::optional<long> Mappings::move_break(uintptr_t wanted) {
  if (wanted == 0) return asked_break_;
  if (wanted < asked_break_) {
    const AddressRange lost{round_up_to_page(wanted), round_up_to_page(asked_break_)};
    const auto is_in_heap = [&](const Old& old) { return old.kind == Old::kHeap && old.range.holds(wanted); };
    if (wanted < first_break_ && !(std::ranges::any_of(old_, is_in_heap) && prepare_for(Loss::kContents, lost)))
      return std::nullopt;
    discard(lost);  // They come back as zeros.
  }
  if (wanted > real_break_) {
    if (!pages_.add_fresh_range({round_up_to_page(real_break_), round_up_to_page(wanted)}) ||
        traceless_sys(SYS_brk, wanted) != static_cast<long>(wanted))
      return std::nullopt;
    real_break_ = wanted;
  }
  return asked_break_ = wanted;
}

bool Mappings::undo() {
  if (unchanged_ != UINT32_MAX) drop_kept_from(std::exchange(unchanged_, UINT32_MAX));
  for (const AddressRange& range : fleeting_) traceless_sys(SYS_munmap, range.begin, range.size());
  for (const auto& [range, rights, kind] : changed_) {
    constexpr int kFlags = kPlainMemory | MAP_FIXED | MAP_NORESERVE;
    if (traceless_sys(SYS_mmap, range.begin, range.size(), rights, kFlags, -1, 0) < 0) return false;
    traceless_sys(SYS_madvise, range.begin, range.size(), MADV_NOHUGEPAGE);
  }
  fleeting_.clear();
  changed_.clear();
  asked_ = 0;
  keeps_ = true;
  asked_break_ = first_break_;
  return pages_.find_new();
}

}  // namespace rankle::runtime
