#include "runtime/base/elf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "protocol/sanitizer_names.h"
#include "runtime/base/syscall.h"

namespace rankle::runtime {

ElfFile::ElfFile(const char* path) {
  const long fd = sys(SYS_open, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return;
  struct stat info {};
  sys(SYS_fstat, fd, &info);
  if (const long address = sys(SYS_mmap, 0, info.st_size, PROT_READ, MAP_PRIVATE, fd, 0); address > 0) {
    bytes_ = reinterpret_cast<const char*>(address);
    size_ = info.st_size;
    mode_ = info.st_mode;
  }
  sys(SYS_close, fd);
}

ElfFile::~ElfFile() {
  if (bytes_ != nullptr) sys(SYS_munmap, bytes_, size_);
}

const Elf64_Ehdr* ElfFile::header() const {
  const bool fits = std::string_view(bytes_, size_).starts_with(ELFMAG "\2") && size_ >= sizeof(Elf64_Ehdr);
  return fits ? reinterpret_cast<const Elf64_Ehdr*>(bytes_) : nullptr;
}

std::span<const Elf64_Shdr> ElfFile::sections() const {
  return header() == nullptr ? std::span<const Elf64_Shdr>() : table<Elf64_Shdr>(header()->e_shoff, header()->e_shnum);
}

std::string_view ElfFile::strings_of(const Elf64_Shdr& section) const {
  if (section.sh_link >= sections().size()) return {};
  const Elf64_Shdr& strings = sections()[section.sh_link];
  const auto bytes = table<char>(strings.sh_offset, strings.sh_size);
  return bytes.empty() || bytes.back() != '\0' ? std::string_view() : std::string_view(bytes.data(), bytes.size());
}

const char* ElfFile::obstacle() const {
  if (!std::string_view(bytes_, size_).starts_with(ELFMAG)) return nullptr;
  if (header() == nullptr) return "is not a 64-bit program";
  if ((mode_ & (S_ISUID | S_ISGID)) != 0) return "is set-uid or set-gid";
  for (const Elf64_Phdr& segment : table<Elf64_Phdr>(header()->e_phoff, header()->e_phnum)) {
    if (segment.p_type == PT_INTERP) return nullptr;
  }
  return "is statically linked";
}

std::string_view ElfFile::sanitizer() const { return find_needed(protocol::is_sanitizer_library); }

}  // namespace rankle::runtime
