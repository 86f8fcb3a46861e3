// Calling the function that one of ours stands in for.
#pragma once

#include <dlfcn.h>

namespace rankle::runtime {

template <class Function>
Function* find_next(Function*& cache, const char* name) {
  if (cache == nullptr) cache = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  return cache;
}

}  // namespace rankle::runtime

#define RANKLE_REAL(name)                                           \
  [] {                                                              \
    [[gnu::section("rankle_real")]] static decltype(&(name)) cache; \
    return ::rankle::runtime::find_next(cache, #name);              \
  }()

#define RANKLE_ENTRY extern "C" __attribute__((visibility("default")))
