// Functions that a program takes by name, with dlsym on a handle or with cuGetProcAddress, as Triton and ctypes do.
// It gets the watcher's. NVIDIA's libraries get the real ones, since the calls into those are what is recorded.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <string_view>

#include "runtime/base/elf.h"
#include "watch/recorder/modules.h"
#include "watch/recorder/recorder.h"

namespace rankle::watch {
namespace {

using runtime::Module;
using Lookup = void* (*)(void* handle, const char* name);

Lookup known_dlsym = nullptr;

Lookup real_dlsym() {
  if (!load(known_dlsym)) store(known_dlsym, reinterpret_cast<Lookup>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5")));
  return known_dlsym;
}

bool gets_real_functions(const void* caller) {
  const Module module = Module::at(caller);
  const std::string_view name = module ? module.name() : "";
  return name.starts_with("libcu") || name.starts_with("libnccl") || name.starts_with("libnv") ||
         name.starts_with("librankle");
}

void* own_function(const char* name) {
  void* function = real_dlsym()(dlopen(Module::at(&known_dlsym).path(), RTLD_LAZY | RTLD_NOLOAD), name);
  dlerror();
  return function;
}

void* take_by_name(void* handle, const char* name) {
  void* real = real_dlsym()(handle, name);
  void* own = real ? own_function(name) : nullptr;
  return own ? own : real;
}

// The driver picks a function's variant by the version and the flags.
void replace_entry_point(std::string_view name, void** function, int version, cuuint64_t flags) {
  constexpr int kOldestWatched = 4000;
  // Only a runtime asks for this, and so one that is linked in and has not been taken over.
  if (name == "cuGetExportTable") note_unseen_calls();
  if (version < kOldestWatched || (name == "cuCtxSynchronize" && version >= 13000)) return;
  const bool has_revision = name != "cuGetProcAddress" || version >= 12000;
  const bool per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  if (per_thread && name.starts_with("cuMemcpy")) return;
  for (const char* suffix : {per_thread ? "_ptsz" : nullptr, has_revision ? "_v2" : nullptr, ""}) {
    if (!suffix) continue;
    char full[128];
    std::snprintf(full, sizeof full, "%s%s", name.data(), suffix);
    if (void* own = own_function(full)) return void(*function = own);
  }
}

template <class... Rest>
CUresult get_entry_point(RealFunction& lookup, const char* own_name, void* caller, const char* name, void** function,
                         int version, cuuint64_t flags, Rest... rest) {
  const auto real = reinterpret_cast<CUresult (*)(const char*, void**, int, cuuint64_t, Rest...)>(
      lookup.find(own_name, nullptr, reinterpret_cast<uint64_t>(caller)));
  if (!real) return CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND;
  const CUresult result = real(name, function, version, flags, rest...);
  if (result == CUDA_SUCCESS && *function && !gets_real_functions(caller))
    replace_entry_point(name, function, version, flags);
  return result;
}

}  // namespace

extern "C" [[gnu::used]] Lookup rankle_choose_dlsym(void* handle, const char* name, const void* caller) {
  const std::string_view wanted = name;
  const bool is_watched = handle != RTLD_NEXT && handle != RTLD_DEFAULT &&
                          (wanted.starts_with("cu") || wanted.starts_with("nccl")) && !gets_real_functions(caller);
  return is_watched ? take_by_name : real_dlsym();
}

}  // namespace rankle::watch

// RTLD_NEXT depends on the return address, so the real function must be reached by a jump.
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  endbr64
  mov (%rsp), %rdx
  push %rdi
  push %rsi
  push %rdx
  call rankle_choose_dlsym
  pop %rdx
  pop %rsi
  pop %rdi
  jmp *%rax
  .size dlsym, . - dlsym
  .popsection
)");

#undef cuGetProcAddress

extern "C" [[gnu::visibility("default")]] CUresult cuGetProcAddress(const char* name, void** function, int version,
                                                                    cuuint64_t flags) {
  static rankle::watch::RealFunction real;
  return rankle::watch::get_entry_point(real, __func__, __builtin_return_address(0), name, function, version, flags);
}

extern "C" [[gnu::visibility("default")]] CUresult cuGetProcAddress_v2(const char* name, void** function, int version,
                                                                       cuuint64_t flags,
                                                                       CUdriverProcAddressQueryResult* status) {
  static rankle::watch::RealFunction real;
  return rankle::watch::get_entry_point(real, __func__, __builtin_return_address(0), name, function, version, flags,
                                        status);
}
