// The real NVRTC, run without preemption. Its first compile initialises under a spin lock, and takes mutexes meanwhile:
// a switch at one of those would leave a second compiling thread spinning where rankle cannot see it.
#include <dlfcn.h>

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

}  // namespace

extern "C" int nvrtcCompileProgram(void* program, int count, const char* const* options) {
  const rankle::runtime::Quiet quiet;
  return reinterpret_cast<decltype(&nvrtcCompileProgram)>(find_in_nvrtc(__func__))(program, count, options);
}
