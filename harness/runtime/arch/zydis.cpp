#include "runtime/arch/zydis.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>

#include "protocol/addresses.h"
#include "runtime/base/buffer.h"
#include "runtime/base/elf.h"
#include "runtime/base/elf_file.h"
#include "world/text.h"

namespace rankle::runtime {

Zydis zydis;

namespace {

constexpr uintptr_t kBase = protocol::kDecoderAddress;

[[noreturn]] void fail() { run_out("Zydis failed on one of the program's instructions"); }

// The decoder needs no more of libc.
uintptr_t import(std::string_view name) {
  if (name == "memcpy" || name == "__memcpy_chk") return to_register(memcpy);
  if (name == "memset" || name == "__memset_chk") return to_register(memset);
  return to_register(fail);
}

bool map_segments(const ElfImage& image, const char* path) {
  const File file(path, O_RDONLY | O_CLOEXEC);
  for (const Elf64_Phdr& segment : image.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    const uintptr_t begin = page_of(kBase + segment.p_vaddr);
    const int rights = PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : PROT_EXEC);
    if (sys(SYS_mmap, begin, kBase + segment.p_vaddr + segment.p_filesz - begin, rights,
            MAP_PRIVATE | MAP_FIXED_NOREPLACE, file.fd(), page_of(segment.p_offset)) < 0)
      return false;
  }
  return true;
}

// See "Relocation Types" in the System V ABI for AMD64.
bool relocate(const ElfImage& image, const Elf64_Shdr& section) {
  const Elf64_Shdr& symbols = image.sections()[section.sh_link];
  for (const Elf64_Rela& entry : image.entries<Elf64_Rela>(section)) {
    const uint32_t type = ELF64_R_TYPE(entry.r_info);
    uintptr_t value = kBase;
    if (type == R_X86_64_64 || type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT) {
      const Elf64_Sym& symbol = image.entries<Elf64_Sym>(symbols)[ELF64_R_SYM(entry.r_info)];
      value = symbol.st_shndx == SHN_UNDEF ? import(image.string(symbols.sh_link, symbol.st_name))
                                           : kBase + symbol.st_value;
    } else if (type != R_X86_64_RELATIVE) {
      return false;
    }
    *reinterpret_cast<uintptr_t*>(kBase + entry.r_offset) = value + entry.r_addend;
  }
  return true;
}

// A word with its lowest bit clear is an address to relocate. Any other is a bitmap of the 63 words that follow.
void relocate_packed(std::span<const Elf64_Relr> entries) {
  uintptr_t* next = nullptr;
  for (const Elf64_Relr entry : entries) {
    if (entry % 2 == 0) {
      next = reinterpret_cast<uintptr_t*>(kBase + entry);
      *next++ += kBase;
      continue;
    }
    for (int bit = 1; bit < 64 && next != nullptr; ++bit, ++next) {
      if ((entry >> bit) % 2 != 0) *next += kBase;
    }
  }
}

}  // namespace

const char* load_zydis() {
  constexpr const char* kProblem = "rankle cannot load lib/rankle/decoder; build or install rankle again";
  const Module own = Module::at(&zydis);
  const std::string_view own_path = own.path();
  const world::Text<4096> path(std::string_view(own_path.data(), own_path.size() - own.name().size()), "decoder");
  const ElfFile file(path.c_str());
  if (!map_segments(file, path.c_str())) return kProblem;
  for (const Elf64_Shdr& section : file.sections()) {
    if (section.sh_type == SHT_RELA && !relocate(file, section)) return kProblem;
    if (section.sh_type == SHT_RELR) relocate_packed(file.entries<Elf64_Relr>(section));
  }
  decltype(&ZydisDecoderInit) init = nullptr;
  file.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
    const auto keep = [&]<class Function>(std::string_view wanted, Function*& pointer) {
      if (name == wanted) pointer = reinterpret_cast<Function*>(kBase + symbol.st_value);
    };
    keep("ZydisDecoderInit", init);
    keep("ZydisDecoderDecodeInstruction", zydis.decode_instruction);
    keep("ZydisDecoderDecodeOperands", zydis.decode_operands);
    keep("ZydisRegisterGetClass", zydis.register_class);
    keep("ZydisRegisterGetId", zydis.register_id);
  });
  if (init == nullptr || zydis.decode_operands == nullptr) return kProblem;
  return ZYAN_SUCCESS(init(&zydis.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64)) ? nullptr : kProblem;
}

}  // namespace rankle::runtime
