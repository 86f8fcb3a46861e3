// An atomic read-modify-write shows in the machine code. An atomic load or store is a plain move, and shows only as
// code from the C++ library's header, in the debug information.
#include "explorer/atomics.h"

#include <Zydis/Zydis.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>

#include <filesystem>

#include "explorer/explorer.h"
#include "explorer/symbolizer.h"

namespace rankle::explorer {
namespace {

// Reference counts order nothing that a correct program can see, and a static's guard is a scheduling point. Each
// std::jthread asks its stop state to stop, which matters only to a program that looks at it.
bool is_bookkeeping(const trace::Frame& frame) {
  const auto has = [&](const char* part) { return frame.function.find(part) != std::string::npos; };
  if (has("_Stop_state_t") && !has("_M_stop_requested") && !has("_callback")) return true;
  for (const char* part : {"_Sp_counted", "__atomic_add", "__exchange_and_add", "__shared_count", "__future_base",
                           "__atomic_futex_unsigned"}) {
    if (has(part)) return true;
  }
  for (const char* header : {"/atomicity.h", "/shared_ptr_base.h", "/future", "/atomic_futex.h"}) {
    if (frame.file.ends_with(header)) return true;
  }
  return false;
}

bool is_atomic(const ZydisDecodedInstruction& instruction) {
  const bool on_memory = (instruction.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0 && instruction.raw.modrm.mod != 3;
  return (instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0 ||
         (instruction.mnemonic == ZYDIS_MNEMONIC_XCHG && on_memory);
}

// Calls `wanted` with the address of each atomic instruction, until it returns true.
template <class Wanted>
bool find_instruction(const std::string& path, const Wanted& wanted) {
  elf_version(EV_CURRENT);
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr || (header.sh_flags & SHF_EXECINSTR) == 0) continue;
    const Elf_Data* code = elf_getdata(section, nullptr);
    for (size_t at = 0; code != nullptr && code->d_buf != nullptr && at < code->d_size;) {
      ZydisDecodedInstruction instruction;
      const bool decoded = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
          &decoder, nullptr, static_cast<const char*>(code->d_buf) + at, code->d_size - at, &instruction));
      if (decoded && is_atomic(instruction) && wanted(header.sh_addr + at)) return true;
      at += decoded ? instruction.length : 1;
    }
  }
  return false;
}

// Where the module first uses an atomic, in words.
std::optional<std::string> first_use(const std::string& path) {
  Symbolizer symbolizer;
  std::optional<std::string> use;
  const auto counts = [&](uint64_t address) {
    const std::vector<trace::Frame> frames = symbolizer.resolve(path, address);
    if (std::any_of(frames.begin(), frames.end(), is_bookkeeping)) return false;
    const auto own = std::find_if(frames.begin(), frames.end(), [](const auto& frame) { return !frame.library; });
    const trace::Frame& frame = own == frames.end() ? frames.back() : *own;
    use = frame.function.empty() ? "" : ", as in " + frame.function;
    return true;
  };
  if (find_instruction(path, counts)) return use;
  for (const char* header : {"/bits/atomic_base.h", "/c++/v1/atomic", "/__atomic/"}) {
    for (const uint64_t address : symbolizer.code_from(path, header)) {
      if (counts(address)) return use;
    }
  }
  return std::nullopt;
}

// The folder under which a Python interpreter among the modules was installed, or nothing.
std::string python_prefix(const std::vector<std::filesystem::path>& modules) {
  for (const std::filesystem::path& module : modules) {
    if (module.filename().string().starts_with("python3")) return module.parent_path().parent_path() / "";
  }
  return "";
}

}  // namespace

std::vector<trace::Gap> unseen_atomics(const Worker& worker) {
  std::vector<std::filesystem::path> modules;
  for (const world::TextId id : worker.world().journal().plain_modules()) {
    const std::string_view name = worker.world().journal().text(id);
    if (name.find('/') != name.npos)
      modules.push_back((std::filesystem::path(worker.directory()) / name).lexically_normal());
  }
  const std::string python = python_prefix(modules);
  const auto is_system = [&](const std::string& path) {
    if (path.find("-packages/") != path.npos) return false;
    return path.starts_with("/usr/bin/") || path.starts_with(library_folder()) || is_system_file(path) ||
           (!python.empty() && path.starts_with(python));
  };
  std::vector<trace::Gap> gaps;
  for (const std::filesystem::path& module : modules) {
    if (is_system(module)) continue;
    if (const auto use = first_use(worker.keeper().host_path(module))) {
      gaps.push_back({fmt::format("{} uses atomics{}. A proof covers them only if it is built with -fsanitize=thread.",
                                  module.filename().string(), *use)});
    }
  }
  return gaps;
}

}  // namespace rankle::explorer
