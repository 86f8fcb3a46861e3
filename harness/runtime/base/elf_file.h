// Reading a program or library on disk, without libc.
#pragma once

#include <elf.h>

#include <span>
#include <string_view>

namespace rankle::runtime {

class ElfFile {
 public:
  // A file that is missing, or is not ELF, has nothing in it.
  explicit ElfFile(const char* path);
  ~ElfFile();
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  // Why the dynamic loader would not load the runtime into this program, or null.
  const char* obstacle() const;
  // The sanitizer's shared runtime that it is linked with, or nothing.
  std::string_view sanitizer() const;

  // The first library that it is linked with and that passes the test, or nothing.
  template <class Test>
  std::string_view find_needed(Test test) const {
    for (const Elf64_Shdr& section : sections()) {
      if (section.sh_type != SHT_DYNAMIC) continue;
      const std::string_view names = strings_of(section);
      for (const Elf64_Dyn& entry : table<Elf64_Dyn>(section.sh_offset, section.sh_size / sizeof(Elf64_Dyn))) {
        if (entry.d_tag != DT_NEEDED || entry.d_un.d_val >= names.size()) continue;
        if (const std::string_view name = &names[entry.d_un.d_val]; test(name)) return name;
      }
    }
    return {};
  }

  // Calls `visit(name, symbol)` for each function that it defines. One may come twice.
  template <class Visit>
  void for_each_function(Visit visit) const {
    for (const Elf64_Shdr& section : sections()) {
      if (section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM) continue;
      const std::string_view names = strings_of(section);
      for (const Elf64_Sym& symbol : table<Elf64_Sym>(section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
        const bool is_function = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF;
        if (is_function && symbol.st_name < names.size()) visit(std::string_view(&names[symbol.st_name]), symbol);
      }
    }
  }

 private:
  // Empty if it does not lie within the file.
  template <class Entry>
  std::span<const Entry> table(uint64_t offset, uint64_t count) const {
    if (offset > size_ || count > (size_ - offset) / sizeof(Entry)) return {};
    return {reinterpret_cast<const Entry*>(bytes_ + offset), count};
  }
  const Elf64_Ehdr* header() const;  // Null unless the file is 64-bit ELF.
  std::span<const Elf64_Shdr> sections() const;
  std::string_view strings_of(const Elf64_Shdr& section) const;

  const char* bytes_ = nullptr;
  uint64_t size_ = 0;
  uint32_t mode_ = 0;
};

}  // namespace rankle::runtime
