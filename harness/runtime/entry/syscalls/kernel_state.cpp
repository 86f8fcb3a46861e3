// What a frozen process shares with its forks, and must put back before it makes the next: offsets, files that have no
// name, shared memory and the working folder. The explorer puts back the files that have names.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "runtime/base/buffer.h"
#include "runtime/base/maps.h"
#include "runtime/core/carrier.h"
#include "runtime/core/hooks.h"
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/files/copies.h"

namespace rankle::runtime {
namespace {

constexpr size_t kMostBytes = 256 << 20;

struct OpenFile {
  int fd;
  long offset;
  long flags;
  bool is_nameless;
  std::span<char> content;
  std::string_view name;  // Ends in a NUL. Empty if no schedule can take it away.
  const os::Description* description;
  uint32_t references;
};

struct Region {
  uintptr_t address;
  std::span<char> content;
};

// Forks do not inherit it.
struct Saved {
  size_t used;
  char folder[PATH_MAX];  // Empty if it is not made anew.
  char chunk[1 << 16];
  trace::FixedVector<OpenFile, kMaxDescriptors> files;
  trace::FixedVector<Region, 1 << 16> regions;
  char bytes[kMostBytes];
};

Saved& saved() { return *reinterpret_cast<Saved*>(protocol::kKernelStateAddress); }

// A mapping may reach past the end of its file, and then less is kept.
bool keep(const File& from, uint64_t offset, size_t size, std::span<char>& content) {
  Saved& self = saved();
  if (!from.is_open() || size > kMostBytes - self.used) return false;
  char* const place = self.bytes + self.used;
  content = {place, static_cast<size_t>(std::max(0L, sys(SYS_pread64, from.fd(), place, size, offset)))};
  self.used += content.size();
  return true;
}

// Writing what is there already would give the process its own copy of each page.
void put_back(const File& to, uint64_t offset, std::span<const char> content) {
  for (size_t done = 0; done < content.size(); done += sizeof saved().chunk) {
    const auto size = static_cast<long>(std::min(content.size() - done, sizeof saved().chunk));
    const bool is_same = sys(SYS_pread64, to.fd(), saved().chunk, size, offset + done) == size &&
                         std::memcmp(saved().chunk, &content[done], size) == 0;
    if (!is_same) sys(SYS_pwrite64, to.fd(), &content[done], size, offset + done);
  }
}

Text<64> link_to(int fd) { return Text<64>("/proc/self/fd/", fd); }

std::string_view name_of(int fd) {
  const long size = sys(SYS_readlink, link_to(fd).c_str(), saved().chunk, sizeof saved().chunk);
  return {saved().chunk, static_cast<size_t>(std::max(size, 0L))};
}

bool keep_name(OpenFile& file, std::string_view name) {
  Saved& self = saved();
  if (name.size() >= kMostBytes - self.used) return false;
  file.name = {self.bytes + self.used, name.copy(self.bytes + self.used, name.size())};
  self.used += name.size() + 1;
  file.description = io().find(local.process, file.fd);
  file.references = file.description == nullptr ? 0 : file.description->references;
  return true;
}

// Once a schedule has removed or renamed a file, its descriptors never learn that the name is back. So it is opened
// anew, unless another process shares the offset.
void find_by_name_again(const OpenFile& file) {
  if (file.name.empty() || name_of(file.fd) == file.name) return;
  const auto is_twin = [&](const OpenFile& other) { return other.description == file.description; };
  if (std::ranges::count_if(saved().files, is_twin) != file.references) return;
  const File again(file.name.data(), static_cast<int>(file.flags));
  if (!again.is_open()) return;
  for (const OpenFile& other : saved().files) {
    if (is_twin(other)) sys(SYS_dup3, again.fd(), other.fd, sys(SYS_fcntl, other.fd, F_GETFD) == 0 ? 0 : O_CLOEXEC);
  }
}

bool save_descriptor(int fd) {
  const DescriptorKind kind = known_kind(fd);
  if (kind == DescriptorKind::kClosed || kind == DescriptorKind::kOutput || protocol::is_reserved(fd)) return true;
  struct stat info {};
  if (sys(SYS_fstat, fd, &info) != 0) return true;
  if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
    return kind != DescriptorKind::kChannel || !descriptor(fd).stateful;

  OpenFile& file = saved().files.push_back({fd, sys(SYS_lseek, fd, 0, SEEK_CUR), sys(SYS_fcntl, fd, F_GETFL)});
  const std::string_view name = name_of(fd);
  const bool is_ours = is_put_back(name);
  if (S_ISDIR(info.st_mode)) return !is_ours;  // A folder that a schedule removes cannot be given back.
  private_files::hide_attic(info);
  if (info.st_nlink > 0) return is_ours ? keep_name(file, name) : (file.flags & O_ACCMODE) == O_RDONLY;
  const long seals = sys(SYS_fcntl, fd, F_GET_SEALS);
  if (seals >= 0 && (seals & F_SEAL_SEAL) == 0) return false;  // A seal cannot be taken off again.
  return file.is_nameless = keep(File(link_to(fd).c_str(), O_RDONLY), 0, info.st_size, file.content);
}

bool save_mapping(const Mapping& mapping, const File& memory) {
  const bool is_nameless = mapping.path.ends_with(" (deleted)");
  if (mapping.is_rankles()) return true;
  if (mapping.shared && !is_nameless) return !mapping.writable() || is_put_back(mapping.path);
  // Cutting a file short also takes away the pages that were copied from it, such as a library's relocations.
  if (!mapping.shared && !is_put_back(mapping.path)) return true;
  if (saved().regions.full() || (mapping.shared && !mapping.writable())) return false;
  const auto [begin, end] = mapping.range;
  return keep(memory, begin, end - begin, saved().regions.push_back({begin}).content);
}

}  // namespace

bool is_put_back(std::string_view path) {
  const world::Settings& settings = the_world().settings();
  return os::is_under(path, settings.scratch) || os::is_under(path, settings.private_folder);
}

bool save_kernel_state() {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (sys(SYS_mmap, protocol::kKernelStateAddress, sizeof(Saved), PROT_READ | PROT_WRITE, kFlags, -1, 0) < 0)
    run_out("there is no memory left for rankle in the program");
  sys(SYS_madvise, protocol::kKernelStateAddress, sizeof(Saved), MADV_DONTFORK);
  Saved& self = saved();
  bool is_whole = sys(SYS_getcwd, self.folder, sizeof self.folder) > 0;
  if (!is_put_back(self.folder)) self.folder[0] = '\0';
  for (int fd = 0; fd < descriptor_limit(); ++fd) is_whole &= save_descriptor(fd);
  const File memory("/proc/self/mem", O_RDONLY);
  return for_each_mapping(self.chunk, [&](const Mapping& mapping) { is_whole &= save_mapping(mapping, memory); }) &&
         is_whole;
}

void forget_kernel_state() { sys(SYS_munmap, protocol::kKernelStateAddress, sizeof(Saved)); }

void restore_kernel_state() {
  const Saved& self = saved();
  if (self.folder[0] != '\0') sys(SYS_chdir, self.folder);
  for (const OpenFile& file : self.files) {
    find_by_name_again(file);
    sys(SYS_lseek, file.fd, file.offset, SEEK_SET);
    sys(SYS_fcntl, file.fd, F_SETFL, file.flags);
    if (!file.is_nameless) continue;
    const File twin(link_to(file.fd).c_str(), O_RDWR);
    sys(SYS_ftruncate, twin.fd(), file.content.size());
    put_back(twin, 0, file.content);
  }
  if (self.regions.empty()) return;
  const File memory("/proc/self/mem", O_RDWR);
  for (const Region& region : self.regions) put_back(memory, region.address, region.content);
}

}  // namespace rankle::runtime
