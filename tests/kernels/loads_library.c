// Calls small.cu's function: in the library that the argument names, or else where the linker has put it.
#include <dlfcn.h>
#include <stddef.h>

__attribute__((weak)) int run_kernel(void);

int main(int argc, char** argv) {
  int (*function)(void) = argc > 1 ? (int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "run_kernel") : run_kernel;
  return function != NULL ? function() : 9;
}
