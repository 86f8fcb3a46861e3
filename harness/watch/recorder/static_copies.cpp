#include "watch/recorder/static_copies.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "runtime/arch/patch.h"
#include "runtime/base/elf_file.h"
#include "runtime/base/static_cuda.h"
#include "runtime/base/syscall.h"
#include "watch/recorder/recorder.h"

// The patcher and the ELF reader make their system calls through these.
long (*rankle::runtime::tracked_syscall)(const RealCall& call) = nullptr;
long rankle::runtime::rankle_syscall(long a, long b, long c, long d, long e, long f, long number) {
  const long result = syscall(number, a, b, c, d, e, f);
  return result == -1 ? -errno : result;
}

namespace rankle::watch {
namespace {

using runtime::ElfFile;
using runtime::Module;

struct Replacement {
  uintptr_t bias;  // Of the module with the static copy.
  void* library;
};

// The loader's lock keeps writers apart.
Replacement replacements[2 * kMaxModules];
uint32_t replacement_count = 0;

void* open_shared(const char* soname) {
  if (void* library = dlopen(soname, RTLD_LAZY)) return library;
  const char* const toolkits[] = {std::getenv("CUDA_HOME"), "/usr/local/cuda"};
  for (const char* toolkit : toolkits) {
    if (!toolkit) continue;
    char path[PATH_MAX];
    std::snprintf(path, sizeof path, "%s/lib64/%s", toolkit, soname);
    if (void* library = dlopen(path, RTLD_LAZY)) return library;
  }
  return nullptr;
}

void redirect(const Module& module, const ElfFile& file, bool (*is_theirs)(std::string_view), void* library) {
  void* const own = dlopen(Module::at(replacements).path(), RTLD_LAZY | RTLD_NOLOAD);
  replacements[replacement_count] = {module.bias(), library};
  store(replacement_count, replacement_count + 1);
  file.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
    void* const real = is_theirs(name) && symbol.st_size >= runtime::kJumpSize ? dlsym(library, name.data()) : nullptr;
    if (!real) return;
    void* const watched = dlsym(own, name.data());
    // A job that ran on with half of its calls in each copy would go wrong in ways that nobody could trace.
    if (!runtime::replace_function(module.bias() + symbol.st_value,
                                   reinterpret_cast<uintptr_t>(watched ? watched : real))) {
      std::fprintf(stderr, "rankle: this system does not let %s be overwritten; link the job with the shared library\n",
                   name.data());
      _exit(2);
    }
  });
}

// An older release of the same major version lacks some calls.
bool has_whole_runtime(const ElfFile& file, void* library) {
  bool has_all = true;
  file.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
    const bool is_call = name.starts_with("cuda") && name.size() > 4 && name[4] >= 'A' && name[4] <= 'Z' &&
                         name.find('.') == name.npos && !runtime::is_exported(symbol);
    has_all = has_all && (!is_call || dlsym(library, name.data()));
  });
  return has_all;
}

int nccl_version(void* get_version) {
  int version = 0;
  if (get_version) reinterpret_cast<int (*)(int*)>(get_version)(&version);
  return version;
}

void warn(const Module& module, const char* what, const char* soname, const char* which) {
  note_unseen_calls();
  std::fprintf(stderr, "rankle: the static %s in %s is not watched; put %s, of %s, on LD_LIBRARY_PATH\n", what,
               module.name().empty() ? program_invocation_short_name : module.path(), soname, which);
}

void take_over_runtime(const Module& module, const ElfFile& file, const char* soname) {
  void* const library = open_shared(soname);
  if (library && has_whole_runtime(file, library)) return redirect(module, file, runtime::is_runtime_name, library);
  warn(module, "CUDA runtime", soname, "the same release or a later one");
}

// Ranks must all run one release of NCCL, and not all of them may be watched.
void take_over_nccl(const Module& module, const ElfFile& file) {
  void* get_version = nullptr;
  bool is_seen = false;
  file.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
    if (name == "ncclGetVersion") get_version = reinterpret_cast<void*>(module.bias() + symbol.st_value);
    is_seen |= name == "ncclGetUniqueId" && runtime::is_exported(symbol) && !module.name().empty();
  });
  if (is_seen) return;  // A library that exports NCCL is called through the dynamic linker.
  void* const library = open_shared("libnccl.so.2");
  const int version = nccl_version(get_version);
  if (library && version != 0 && version == nccl_version(dlsym(library, "ncclGetVersion"))) {
    return redirect(module, file, runtime::is_nccl_name, library);
  }
  warn(module, "NCCL", "libnccl.so.2", "the same release");
}

void take_over(const Module& module) {
  const ElfFile file(module.file());
  const runtime::StaticCuda found(file);
  if ((!found.runtime && !found.has_nccl) || replacement_count + 2 > std::size(replacements)) return;
  if (found.runtime) take_over_runtime(module, file, found.runtime);
  if (found.has_nccl) take_over_nccl(module, file);
  dlerror();
}

}  // namespace

void* find_in_place_of_static(const char* name, uint64_t caller) {
  const Module module = Module::at(caller);
  for (uint32_t index = load(replacement_count); module && index-- > 0;) {
    if (replacements[index].bias != module.bias()) continue;
    if (void* function = dlsym(replacements[index].library, name)) return function;
  }
  return nullptr;
}

}  // namespace rankle::watch

extern "C" [[gnu::visibility("default")]] void __gmon_start__() {
  using namespace rankle::watch;  // NOLINT(google-build-using-namespace)
  if (!std::getenv(kOutVariable)) return;
  const int saved_errno = errno;
  if (const Module module =
          rankle::runtime::module_being_started(__builtin_return_address(0), Module::at(replacements))) {
    take_over(module);
  }
  errno = saved_errno;
}
