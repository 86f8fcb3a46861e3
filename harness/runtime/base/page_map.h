// Which pages of a process are in memory. See the kernel's admin-guide/mm/pagemap.rst.
#pragma once

#include <sys/ioctl.h>

#include <algorithm>
#include <span>

#include "runtime/base/range.h"
#include "runtime/base/syscall.h"

namespace rankle::runtime {

class PageMap {
 public:
  // Bits of an entry.
  static constexpr uint64_t kExclusive = uint64_t{1} << 56;
  static constexpr uint64_t kFileOrShared = uint64_t{1} << 61;
  static constexpr uint64_t kSwapped = uint64_t{1} << 62;
  static constexpr uint64_t kPresent = uint64_t{1} << 63;

  // `fd` is open on /proc/PID/pagemap.
  PageMap(long fd, std::span<uint64_t> buffer) : fd_(fd), buffer_(buffer) {}

  // Whether the kernel can pass over the holes of a range. Before Linux 6.7, each page of it costs an entry.
  bool skips_holes() const { return find_runs({}, {}) == 0; }

  // Calls `visit(address, entry)` for each page that is present or swapped. False if the map cannot be read, or as
  // soon as `visit` says so.
  template <class Visit>
  bool for_each_page(AddressRange range, Visit visit) const {
    constexpr uintptr_t kQuickToRead = 128 * kPageSize;
    for (Run runs[32]; range.size() > kQuickToRead;) {
      const long count = find_runs(range, runs);
      if (count < 0) break;
      for (const Run& run : std::span(runs, count)) {
        if (!read_entries(run.range, visit)) return false;
      }
      if (count < std::ssize(runs)) return true;
      range.begin = runs[count - 1].range.end;
    }
    return read_entries(range, visit);
  }

 private:
  // These two are page_region and pm_scan_arg of <linux/fs.h>, which older systems lack.
  struct Run {
    AddressRange range;
    uint64_t categories = 0;
  };
  struct Scan {
    uint64_t size = sizeof(Scan), flags = 0;
    AddressRange range;
    uint64_t walk_end = 0;
    Run* runs = nullptr;
    uint64_t most_runs = 0, most_pages = 0, inverted = 0, all_of = 0, any_of = 0, returned = 0;
  };

  long find_runs(AddressRange range, std::span<Run> runs) const {
    constexpr uint64_t kPresentOrSwapped = 1 << 3 | 1 << 4;
    Scan scan{.range = range, .runs = runs.data(), .most_runs = runs.size(), .any_of = kPresentOrSwapped};
    return traceless_sys(SYS_ioctl, fd_, _IOWR('f', 16, Scan), &scan);
  }

  template <class Visit>
  bool read_entries(AddressRange range, Visit& visit) const {
    for (uintptr_t address = range.begin; address < range.end;) {
      const std::span entries = buffer_.first(std::min(buffer_.size(), (range.end - address) / kPageSize));
      const auto bytes = static_cast<long>(entries.size_bytes());
      if (traceless_sys(SYS_pread64, fd_, entries.data(), bytes, address / kPageSize * sizeof(uint64_t)) != bytes)
        return false;
      for (const uint64_t entry : entries) {
        if ((entry & (kPresent | kSwapped)) != 0 && !visit(address, entry)) return false;
        address += kPageSize;
      }
    }
    return true;
  }

  long fd_;
  std::span<uint64_t> buffer_;
};

}  // namespace rankle::runtime
