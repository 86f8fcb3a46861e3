// The real NVRTC, run without preemption. Its first compile initialises under a spin lock, and takes mutexes meanwhile:
// a switch at one of those would leave a second compiling thread spinning where rankle cannot see it.
// It is also asked for line information, with which a cubin keeps its PTX.
#include <dlfcn.h>

#include <algorithm>
#include <vector>

#include "runtime/core/api.h"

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

}  // namespace

extern "C" int nvrtcCompileProgram(void* program, int count, const char* const* options) {
  const auto compile = reinterpret_cast<decltype(&nvrtcCompileProgram)>(find_in_nvrtc(__func__));
  const rankle::runtime::Quiet quiet;
  if (rankle::runtime::the_world().settings().first_edition() || count < 0 || (count > 0 && options == nullptr)) {
    return compile(program, count, options);
  }
  std::vector<const char*> all(options, options + count);
  if (std::ranges::none_of(all, asks_for_lines)) all.push_back("-lineinfo");
  return compile(program, static_cast<int>(all.size()), all.data());
}
