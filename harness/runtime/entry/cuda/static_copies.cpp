// Sends the calls of a static CUDA runtime or NCCL to the virtual GPUs, by overwriting the entry of each function.
#include <dlfcn.h>

#include <cerrno>

#include "runtime/arch/patch.h"
#include "runtime/base/static_cuda.h"
#include "runtime/core/api.h"
#include "runtime/entry/cuda/modules.h"
#include "runtime/entry/module_file.h"

namespace rankle::cuda {
namespace {

using runtime::ElfFile;
using runtime::StaticCuda;

std::string_view name_of(const runtime::Module& module) {
  return module.name().empty() ? program_invocation_short_name : module.name();
}

// What the dynamic linker would bind the name to. Null for a function that is not the library's.
void* find_stand_in(const char* name, const char* version) {
  static void* const own = dlopen(runtime::Module::at(&name_of).path(), RTLD_LAZY | RTLD_NOLOAD);
  void* function = dlsym(own, name);
  if (function == nullptr && version != nullptr) function = dlvsym(RTLD_DEFAULT, name, version);
  dlerror();
  return function;
}

void take_over(const runtime::Module& module) {
  const ElfFile file = runtime::file_of(module);
  adapt_compiler(module, file);
  const StaticCuda found(file);
  if (found.runtime == nullptr && !found.has_nccl) return;
  file.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
    const bool is_theirs =
        runtime::is_nccl_name(name) ? found.has_nccl : found.runtime != nullptr && runtime::is_runtime_name(name);
    // A shorter function can only return.
    if (!is_theirs || symbol.st_size < runtime::kJumpSize) return;
    const auto stand_in = reinterpret_cast<uintptr_t>(find_stand_in(name.data(), found.runtime));
    if (stand_in != 0 && !runtime::replace_function(module.bias() + symbol.st_value, stand_in)) {
      runtime::lose_control(text("rankle cannot overwrite ", name, " in ", name_of(module)));
    }
  });
}

}  // namespace

void stop_at_static_runtime(uint64_t site) {
  const runtime::Module module = runtime::Module::at(site);
  if (module && StaticCuda(runtime::file_of(module)).runtime != nullptr) {
    runtime::lose_control(
        text(name_of(module), " calls a function of its static CUDA runtime that rankle does not know"));
  }
  runtime::refuse(
      text(module ? name_of(module) : "the program",
           " has the CUDA runtime linked in statically and is stripped, so rankle cannot find its functions; "
           "test a copy that is not stripped, or link it with nvcc -cudart shared"));
}

}  // namespace rankle::cuda

extern "C" void __gmon_start__() {
  using namespace rankle::runtime;  // NOLINT(google-build-using-namespace)
  if (!controlled() || the_world().settings().first_edition()) return;
  const int saved_errno = errno;
  if (const auto module =
          module_being_started(__builtin_return_address(0), rankle::runtime::Module::at(&rankle::cuda::take_over))) {
    rankle::cuda::take_over(module);
  }
  errno = saved_errno;
}
