#include "runtime/core/restore/pages.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include <cstring>

namespace rankle::runtime {
namespace {

// Reading the entries of more would cost more than forks do.
constexpr int64_t kScannedAtFirst = int64_t{64} << 30;
constexpr int64_t kScannedPerSchedule = 256 << 20;

long count_faults() {
  rusage usage;
  traceless_sys(SYS_getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

}  // namespace

void DirtyPages::start(long parent, long own_map, long parents_map) {
  parent_ = parent;
  own_map_ = own_map;
  parents_map_ = parents_map;
  faults_ = -1;
  skips_holes_ = PageMap(own_map, buffer_).skips_holes();
  bytes_to_scan_ = kScannedAtFirst;
}

bool DirtyPages::add_range(const Range& range) {
  if (ranges_.full()) return false;
  ranges_.push_back(range);
  return true;
}

bool DirtyPages::add_old_range(AddressRange range) { return add_range({range, false}) && scan(range, Source::kSelf); }

bool DirtyPages::add_fresh_range(AddressRange range) { return add_range({range, true}); }

DirtyPages::Page* DirtyPages::first_from(uintptr_t address) {
  return std::ranges::lower_bound(pages_, address, {}, &Page::address);
}

void DirtyPages::remove_fresh_range(AddressRange range) {
  const auto is_it = [&](const Range& other) { return range == other; };
  ranges_.resize(std::remove_if(ranges_.begin(), ranges_.end(), is_it) - ranges_.begin());
  Page* const first = first_from(range.begin);
  if (Page* const last = first_from(range.end); last != first)
    pages_.resize(std::copy(last, pages_.end(), first) - pages_.begin());
}

bool DirtyPages::add_page(uintptr_t address, Source source) {
  Page* place = first_from(address);
  if (place != pages_.end() && place->address == address) return true;
  if (pages_.full()) return false;
  std::byte* original = source == Source::kZeros ? nullptr : originals_[originals_used_++];
  if (source == Source::kSelf) {
    std::memcpy(original, reinterpret_cast<void*>(address), kPageSize);
  } else if (source == Source::kParent) {
    const iovec to{original, kPageSize};
    const iovec from{reinterpret_cast<void*>(address), kPageSize};
    if (traceless_sys(SYS_process_vm_readv, parent_, &to, 1, &from, 1, 0) != kPageSize) return false;
  }
  pages_.resize(pages_.size() + 1);
  std::copy_backward(place, pages_.end() - 1, pages_.end());
  *place = {address, original};
  return true;
}

bool DirtyPages::scan(AddressRange range, Source source) {
  if (!skips_holes_ && (bytes_to_scan_ -= static_cast<int64_t>(range.size())) < 0) return false;
  return PageMap(own_map_, buffer_).for_each_page(range, [&](uintptr_t address, uint64_t entry) {
    const bool is_own = (entry & (PageMap::kExclusive | PageMap::kFileOrShared)) == PageMap::kExclusive;
    return !(is_own || (entry & PageMap::kSwapped) != 0) || add_page(address, source);
  });
}

bool DirtyPages::add_parents_pages(AddressRange range) {
  return PageMap(parents_map_, buffer_).for_each_page(range, [&](uintptr_t address, uint64_t) {
    return add_page(address, Source::kParent);
  });
}

bool DirtyPages::parent_has_no_pages(AddressRange range) {
  return PageMap(parents_map_, buffer_).for_each_page(range, [](uintptr_t, uint64_t) { return false; });
}

bool DirtyPages::find_new() {
  if (count_faults() == faults_) return true;
  const bool found = std::ranges::all_of(
      ranges_, [&](const Range& range) { return scan(range, range.fresh ? Source::kZeros : Source::kParent); });
  faults_ = count_faults();
  return found;
}

void DirtyPages::restore() {
  bytes_to_scan_ = std::min(bytes_to_scan_ + kScannedPerSchedule, kScannedAtFirst);
  for (const Page& page : pages_) {
    if (page.original == nullptr) {
      std::memset(reinterpret_cast<void*>(page.address), 0, kPageSize);
    } else {
      std::memcpy(reinterpret_cast<void*>(page.address), page.original, kPageSize);
    }
  }
}

void DirtyPages::drop_fresh() {
  const auto drop = [](const Page& page) {
    return page.original == nullptr && traceless_sys(SYS_madvise, page.address, kPageSize, MADV_DONTNEED) == 0;
  };
  pages_.resize(std::remove_if(pages_.begin(), pages_.end(), drop) - pages_.begin());
}

void DirtyPages::keep(const uintptr_t& word) {
  const auto address = reinterpret_cast<uintptr_t>(&word);
  const Page* page = first_from(page_of(address));
  if (page != pages_.end() && page->address == page_of(address) && page->original != nullptr)
    std::memcpy(page->original + address % kPageSize, &word, sizeof word);
}

}  // namespace rankle::runtime
