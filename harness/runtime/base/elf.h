// Reading 64-bit ELF, as it lies in a file and as it is loaded. It needs no other code of ours.
#pragma once

#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "runtime/base/range.h"

// Sanitizers intercept getauxval(), and not this other name of it.
extern "C" decltype(getauxval) __getauxval;

namespace rankle::runtime {

// The bytes of a file. Whatever does not lie within them is empty, as is everything of a file that is not ELF.
class ElfImage {
 public:
  explicit ElfImage(std::string_view bytes = {}) : bytes_(bytes) {}

  std::string_view bytes() const { return bytes_; }
  const Elf64_Ehdr* header() const {
    return bytes_.starts_with(ELFMAG "\2") ? table<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr)).data() : nullptr;
  }
  std::span<const Elf64_Phdr> segments() const {
    if (header() == nullptr) return {};
    return table<Elf64_Phdr>(header()->e_phoff, header()->e_phnum * sizeof(Elf64_Phdr));
  }
  std::span<const Elf64_Shdr> sections() const {
    if (header() == nullptr) return {};
    return table<Elf64_Shdr>(header()->e_shoff, header()->e_shnum * sizeof(Elf64_Shdr));
  }

  template <class Entry>
  std::span<const Entry> entries(const Elf64_Shdr& section) const {
    return table<Entry>(section.sh_offset, section.sh_size);
  }

  // The string at `offset` in the string table that is section `index`.
  std::string_view string(uint32_t index, uint64_t offset) const {
    if (index >= sections().size()) return {};
    const auto strings = entries<char>(sections()[index]);
    return offset < strings.size() && strings.back() == '\0' ? std::string_view(&strings[offset]) : std::string_view();
  }

  const Elf64_Shdr* find_section(std::string_view name) const {
    for (const Elf64_Shdr& section : sections()) {
      if (string(header()->e_shstrndx, section.sh_name) == name) return &section;
    }
    return nullptr;
  }

  // The first library that it is linked with and that passes the test, or nothing.
  template <class Test>
  std::string_view find_needed(Test test) const {
    for (const Elf64_Shdr& section : sections()) {
      if (section.sh_type != SHT_DYNAMIC) continue;
      for (const Elf64_Dyn& entry : entries<Elf64_Dyn>(section)) {
        if (entry.d_tag != DT_NEEDED) continue;
        if (const std::string_view name = string(section.sh_link, entry.d_un.d_val); test(name)) return name;
      }
    }
    return {};
  }

  // Calls `visit(name, symbol)` for each function that it defines, local ones too. One may come twice.
  template <class Visit>
  void for_each_function(Visit visit) const {
    for (const Elf64_Shdr& section : sections()) {
      if (section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM) continue;
      for (const Elf64_Sym& symbol : entries<Elf64_Sym>(section)) {
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
        visit(string(section.sh_link, symbol.st_name), symbol);
      }
    }
  }

 private:
  template <class Entry>
  std::span<const Entry> table(uint64_t offset, uint64_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset || offset % alignof(Entry) != 0) return {};
    return {reinterpret_cast<const Entry*>(bytes_.data() + offset), size / sizeof(Entry)};
  }

  std::string_view bytes_;
};

// A program or library in this process's memory.
class Module {
 public:
  Module() = default;
  Module(const char* path, uintptr_t bias, std::span<const Elf64_Phdr> segments)
      : path_(path), bias_(bias), segments_(segments) {}

  // The one that holds this address. It takes no lock.
  static Module at(uintptr_t address) {
    dl_find_object found;
    if (_dl_find_object(reinterpret_cast<void*>(address), &found) != 0) return {};
    const link_map& map = *found.dlfo_link_map;
    // Of a program with gaps between its segments, glibc gives one segment, which may not be the one with the header.
    if (map.l_prev == nullptr) {
      return {
          map.l_name, map.l_addr, {reinterpret_cast<const Elf64_Phdr*>(__getauxval(AT_PHDR)), __getauxval(AT_PHNUM)}};
    }
    return {map.l_name, map.l_addr, ElfImage({static_cast<const char*>(found.dlfo_map_start), kPageSize}).segments()};
  }
  template <class T>
  static Module at(T* address) {
    return at(reinterpret_cast<uintptr_t>(address));
  }

  // Calls `visit(module)` for each, in the loader's order. Nothing may be loaded meanwhile.
  template <class Visit>
  static void for_each(Visit visit) {
    for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
      if (const Module module = at(map->l_ld)) visit(module);
    }
  }

  explicit operator bool() const { return path_ != nullptr; }
  bool operator==(const Module& other) const { return path_ == other.path_; }

  const char* path() const { return path_; }  // Empty for the program.
  const char* file() const { return path_[0] == '\0' ? "/proc/self/exe" : path_; }
  std::string_view name() const { return path_ + (std::string_view(path_).rfind('/') + 1); }
  uintptr_t bias() const { return bias_; }  // What to add to the addresses in its file.

  // From the first to the last of its segments of this type that have all these flags.
  AddressRange range(uint32_t flags = 0, uint32_t type = PT_LOAD) const {
    AddressRange all{UINTPTR_MAX, 0};
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type != type || (segment.p_flags & flags) != flags) continue;
      all = {std::min(all.begin, bias_ + segment.p_vaddr),
             std::max(all.end, bias_ + segment.p_vaddr + segment.p_memsz)};
    }
    return all.empty() ? AddressRange() : all;
  }

  // Calls `visit(range)` for each function in its unwind tables that overlaps `wanted`. It knows the encodings that
  // linkers use: see ".eh_frame_hdr" in the Linux Standard Base.
  template <class Visit>
  void for_each_function_in(AddressRange wanted, Visit visit) const {
    struct Entry {
      int32_t function;  // Both are distances from the header.
      int32_t description;
    };
    constexpr uint32_t kUsualHeader = 0x3b031b01;
    const uintptr_t header = range(0, PT_GNU_EH_FRAME).begin;
    const auto* words = reinterpret_cast<const uint32_t*>(header);
    if (words == nullptr || words[0] != kUsualHeader) return;
    const std::span entries(reinterpret_cast<const Entry*>(words + 3), words[2]);
    const auto start = [&](const Entry& entry) { return header + entry.function; };
    auto entry = std::ranges::upper_bound(entries, wanted.begin, {}, start);
    for (entry -= entry == entries.begin() ? 0 : 1; entry != entries.end() && start(*entry) < wanted.end; ++entry) {
      const auto* fields = reinterpret_cast<const int32_t*>(header + entry->description);
      const bool is_usual = reinterpret_cast<uintptr_t>(fields + 2) + fields[2] == start(*entry);
      if (is_usual) visit(AddressRange{start(*entry), start(*entry) + fields[3]});
    }
  }

  // An entry of its dynamic section, or 0.
  uint64_t dynamic(int64_t tag) const {
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(range(0, PT_DYNAMIC).begin);
    for (; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

 private:
  const char* path_ = nullptr;
  uintptr_t bias_ = 0;
  std::span<const Elf64_Phdr> segments_;
};

}  // namespace rankle::runtime
