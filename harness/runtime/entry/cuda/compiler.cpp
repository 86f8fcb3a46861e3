// The real NVRTC, run without preemption. Its first compile initialises under a spin lock, and takes mutexes meanwhile:
// a switch at one of those would leave a second compiling thread spinning where rankle cannot see it.
// It is also asked for line information, with which a cubin keeps its PTX.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "runtime/core/api.h"
#include "runtime/entry/cuda/modules.h"

namespace {

// RTLD_NEXT does not see a library that was opened with RTLD_LOCAL, as Python's extensions are.
void* find_in_nvrtc(const char* name) {
  if (void* next = dlsym(RTLD_NEXT, name)) return next;
  for (const char* soname : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"}) {
    if (void* library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD)) return dlsym(library, name);
  }
  rankle::runtime::lose_control("the program calls NVRTC, and rankle cannot find that library");
}

bool asks_for_lines(std::string_view option) {
  return option == "-lineinfo" || option == "--generate-line-info" || option == "-G" || option == "--device-debug";
}

using Compile = int (*)(void* program, int count, const char* const* options);

// A process may hold several versions of NVRTC.
Compile real_compilers[3];
size_t compilers_loaded = 0;

template <size_t kIndex>
int compile_with_lines(void* program, int count, const char* const* options) {
  const rankle::runtime::Quiet quiet;
  if (count < 0 || (count > 0 && options == nullptr)) return real_compilers[kIndex](program, count, options);
  std::vector<const char*> all(options, options + count);
  if (std::ranges::none_of(all, asks_for_lines)) all.push_back("-lineinfo");
  return real_compilers[kIndex](program, static_cast<int>(all.size()), all.data());
}

void set_symbol(const rankle::runtime::Module& module, uintptr_t entry, uint64_t value) {
  auto* symbol = reinterpret_cast<Elf64_Sym*>(entry);
  const uintptr_t field = entry + offsetof(Elf64_Sym, st_value);
  void* page = reinterpret_cast<void*>(rankle::runtime::page_of(field));
  const int rights = PROT_READ | (module.range(PF_X).holds(field) ? PROT_EXEC : 0) |
                     (module.range(PF_W).holds(field) ? PROT_WRITE : 0);
  if (mprotect(page, 1, rights | PROT_WRITE) != 0) return;
  symbol->st_value = value;
  mprotect(page, 1, rights);
}

}  // namespace

// Programs such as CuPy take the function with dlsym on a handle, which no preload can answer. So its entry in the
// library's own table of symbols is changed.
void rankle::cuda::adapt_compiler(const runtime::Module& module, const runtime::ElfImage& file) {
  constexpr Compile kAdapted[] = {compile_with_lines<0>, compile_with_lines<1>, compile_with_lines<2>};
  const Elf64_Shdr* table = file.find_section(".dynsym");
  if (table == nullptr || !module.name().starts_with("libnvrtc")) return;
  uintptr_t entry = module.bias() + table->sh_addr;
  for (const Elf64_Sym& symbol : file.entries<Elf64_Sym>(*table)) {
    if (file.string(table->sh_link, symbol.st_name) == "nvrtcCompileProgram" && symbol.st_shndx != SHN_UNDEF) {
      const auto real = reinterpret_cast<Compile>(module.bias() + symbol.st_value);
      const size_t index = std::find(real_compilers, real_compilers + compilers_loaded, real) - real_compilers;
      if (index == std::size(kAdapted)) return;
      compilers_loaded = std::max(compilers_loaded, index + 1);
      real_compilers[index] = real;
      const uintptr_t value = reinterpret_cast<uintptr_t>(kAdapted[index]) - module.bias();
      set_symbol(module, entry, value);
    }
    entry += sizeof symbol;
  }
}

extern "C" int nvrtcCompileProgram(void* program, int count, const char* const* options) {
  const rankle::runtime::Quiet quiet;
  return reinterpret_cast<Compile>(find_in_nvrtc(__func__))(program, count, options);
}
