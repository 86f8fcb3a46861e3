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
    static_cast<ElfImage&>(*this) =
        ElfImage({reinterpret_cast<const char*>(address), static_cast<size_t>(info.st_size)});
    mode_ = info.st_mode;
  }
  sys(SYS_close, fd);
}

ElfFile::~ElfFile() {
  if (!bytes().empty()) sys(SYS_munmap, bytes().data(), bytes().size());
}

const char* ElfFile::obstacle() const {
  if (!bytes().starts_with(ELFMAG)) return nullptr;
  if (header() == nullptr) return "is not a 64-bit program";
  if ((mode_ & (S_ISUID | S_ISGID)) != 0) return "is set-uid or set-gid";
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type == PT_INTERP) return nullptr;
  }
  return "is statically linked";
}

std::string_view ElfFile::sanitizer() const { return find_needed(protocol::is_sanitizer_library); }

}  // namespace rankle::runtime
