// Finds a CUDA runtime or an NCCL that is linked into a program or library, from its symbol table alone.
//
// Such a copy must be taken over before the module's constructors register their kernels with it. glibc's start files
// give every module an `_init` that runs first and calls `__gmon_start__`, if any library defines it. So a library that
// does so learns of each module in time, and need not interpose `dlopen`.
#pragma once

#include "runtime/base/elf.h"

namespace rankle::runtime {

// The module that has called `__gmon_start__`. Some linkers leave the call out of a program, so the defining library's
// own call, which comes before the program's constructors, stands for the program's.
inline Module module_being_started(void* return_address, const Module& own) {
  const Module caller = Module::at(return_address);
  if (caller == own) return Module::at(__getauxval(AT_ENTRY));
  return caller && caller.path()[0] != '\0' ? caller : Module();
}

inline bool is_exported(const Elf64_Sym& symbol) {
  return ELF64_ST_BIND(symbol.st_info) != STB_LOCAL && ELF64_ST_VISIBILITY(symbol.st_other) != STV_HIDDEN;
}

inline bool is_runtime_name(std::string_view name) { return name.starts_with("cuda") || name.starts_with("__cuda"); }
inline bool is_nccl_name(std::string_view name) { return name.starts_with("nccl"); }

// Programs and profilers define functions with these libraries' names too. They export theirs, where a static runtime
// hides its own, and they have none of NCCL's inner functions.
struct StaticCuda {
  explicit StaticCuda(const ElfImage& image) {
    if (image.find_section(".symtab") == nullptr) return;
    bool has_runtime = false, has_12_only = false, has_12_or_later = false;
    image.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
      has_runtime |= name == "__cudaRegisterFatBinary" && !is_exported(symbol);
      has_12_only |= name == "cudaGetDeviceProperties_v2";
      has_12_or_later |= name == "cudaGetKernel";
      has_nccl |= name == "pncclGetUniqueId" || name.starts_with("_Z12ncclDebugLog");
    });
    if (has_runtime)
      runtime = has_12_only ? "libcudart.so.12" : has_12_or_later ? "libcudart.so.13" : "libcudart.so.11.0";
  }

  const char* runtime = nullptr;  // The soname of the same runtime as a shared library, or null if there is none.
  bool has_nccl = false;
};

}  // namespace rankle::runtime
