// A process's mappings, from /proc/PID/maps. See proc_pid_maps(5).
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include <charconv>
#include <cstring>
#include <span>

#include "runtime/base/range.h"
#include "runtime/base/syscall.h"
#include "runtime/base/words.h"

namespace rankle::runtime {

struct Mapping {
  // From a line: "begin-end rwxp offset device inode path".
  explicit Mapping(std::string_view line) {
    const auto take_number = [&](char separator, int base) {
      const std::string_view digits = take_item(line, separator);
      uint64_t number = 0;
      std::from_chars(digits.begin(), digits.end(), number, base);
      return number;
    };
    range = {take_number('-', 16), take_number(' ', 16)};
    const std::string_view letters = take_item(line, ' ');
    rights = (contains(letters, "r") ? PROT_READ : 0) | (contains(letters, "w") ? PROT_WRITE : 0) |
             (contains(letters, "x") ? PROT_EXEC : 0);
    shared = letters.ends_with('s');
    offset = take_number(' ', 16);
    device = take_number(':', 16) << 32;
    device |= take_number(' ', 16);
    inode = take_number(' ', 10);
    path = {std::find_if(line.begin(), line.end(), [](char c) { return c != ' '; }), line.end()};
  }

  bool writable() const { return (rights & PROT_READ) != 0 && (rights & PROT_WRITE) != 0; }
  bool is_rankles() const { return path.starts_with("/memfd:rankle-"); }

  AddressRange range;
  int rights;
  bool shared;
  uint64_t offset;
  uint64_t device;
  uint64_t inode;
  std::string_view path;
};

// Calls `visit(mapping)` for each. The buffer holds a line or more. False if they cannot be read.
template <class Visit>
bool for_each_mapping(std::span<char> buffer, Visit visit, const char* file = "/proc/self/maps") {
  const long maps = traceless_sys(SYS_open, file, O_CLOEXEC);
  size_t kept = 0;
  long got = 0;
  while ((got = traceless_sys(SYS_read, maps, buffer.data() + kept, buffer.size() - kept)) > 0) {
    std::string_view rest(buffer.data(), kept + got);
    while (std::ranges::find(rest, '\n') != rest.end()) visit(Mapping(take_item(rest, '\n')));
    kept = rest.size();
    std::memmove(buffer.data(), rest.data(), kept);
  }
  traceless_sys(SYS_close, maps);
  return got == 0 && kept == 0;
}

}  // namespace rankle::runtime
