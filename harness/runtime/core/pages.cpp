#include "runtime/core/pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include <cstring>

#include "protocol/station.h"
#include "runtime/base/maps.h"

namespace rankle::runtime {
namespace {

constexpr uintptr_t kMostMapped = uintptr_t{12} << 30;  // Reading the page map of more would cost more than a fork.
constexpr uintptr_t kStackGrowth = 8 << 20;

// Bits of a pagemap entry: see the kernel's Documentation/admin-guide/mm/pagemap.rst.
constexpr uint64_t kExclusive = uint64_t{1} << 56;
constexpr uint64_t kFileBacked = uint64_t{1} << 61;
constexpr uint64_t kSwapped = uint64_t{1} << 62;

long count_faults() {
  rusage usage;
  traceless_sys(SYS_getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

}  // namespace

bool DirtyPages::add_range(const Range& range) {
  mapped_bytes_ += range.end - range.begin;
  if (ranges_.full() || mapped_bytes_ > kMostMapped) return false;
  ranges_.push_back(range);
  return true;
}

bool DirtyPages::add_fresh_range(uintptr_t begin, uintptr_t end) { return add_range({begin, end, true}); }

bool DirtyPages::read_mappings() {
  bool fits = true;
  const auto add = [&](const Mapping& mapping) {
    const auto [begin, end] = mapping.range;
    if (!mapping.writable || mapping.shared) return;
    if (mapping.path == "[stack]") fits &= add_fresh_range(begin - kStackGrowth, begin);
    fits &= add_range({begin, end});
  };
  return for_each_mapping({reinterpret_cast<char*>(buffer_), sizeof buffer_}, add) && fits;
}

bool DirtyPages::add_page(uintptr_t address, const Range& range, bool at_start) {
  Page* place = std::lower_bound(pages_.begin(), pages_.end(), address,
                                 [](const Page& page, uintptr_t wanted) { return page.address < wanted; });
  if (place != pages_.end() && place->address == address) return true;
  if (pages_.full()) return false;
  std::byte* original = range.fresh ? nullptr : originals_[originals_used_++];
  if (at_start && !range.fresh) {
    std::memcpy(original, reinterpret_cast<void*>(address), kPageSize);
  } else if (!range.fresh) {
    const iovec to{original, kPageSize};
    const iovec from{reinterpret_cast<void*>(address), kPageSize};
    if (traceless_sys(SYS_process_vm_readv, parent_, &to, 1, &from, 1, 0) != kPageSize) return false;
  }
  pages_.resize(pages_.size() + 1);
  std::copy_backward(place, pages_.end() - 1, pages_.end());
  *place = {address, original};
  return true;
}

bool DirtyPages::scan(const Range& range, bool at_start) {
  for (uintptr_t address = range.begin; address < range.end;) {
    const size_t count = std::min(std::size(buffer_), (range.end - address) / kPageSize);
    const long bytes = static_cast<long>(count * sizeof(uint64_t));
    if (traceless_sys(SYS_pread64, pagemap_, buffer_, bytes, address / kPageSize * sizeof(uint64_t)) != bytes)
      return false;
    for (const uint64_t entry : std::span(buffer_, count)) {
      const bool written = (entry & (kExclusive | kFileBacked)) == kExclusive || (entry & kSwapped) != 0;
      if (written && !add_page(address, range, at_start)) return false;
      address += kPageSize;
    }
  }
  return true;
}

bool DirtyPages::start(long parent) {
  parent_ = parent;
  // Out of the way of the program, whose descriptors must get the numbers that they would get after a plain fork.
  const long fd = traceless_sys(SYS_open, "/proc/self/pagemap", O_RDONLY);
  pagemap_ = traceless_sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, protocol::kSharedFd + 1);
  traceless_sys(SYS_close, fd);
  faults_ = -1;
  return pagemap_ >= 0 && read_mappings() &&
         std::all_of(ranges_.begin(), ranges_.end(), [&](const Range& range) { return scan(range, true); });
}

bool DirtyPages::find_new() {
  if (count_faults() == faults_) return true;
  const bool found =
      std::all_of(ranges_.begin(), ranges_.end(), [&](const Range& range) { return scan(range, false); });
  faults_ = count_faults();
  return found;
}

void DirtyPages::restore() const {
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

void DirtyPages::keep(const void* begin, size_t size) {
  const auto first = reinterpret_cast<uintptr_t>(begin);
  for (const Page& page : pages_) {
    const uintptr_t from = std::max(first, page.address);
    const uintptr_t to = std::min(first + size, page.address + kPageSize);
    if (from < to && page.original != nullptr)
      std::memcpy(page.original + (from - page.address), reinterpret_cast<void*>(from), to - from);
  }
}

}  // namespace rankle::runtime
