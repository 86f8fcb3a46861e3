// NVIDIA's libraries that have no stand-in. They need a real driver, so the call that starts each ends the run, or the
// rehearsal of a PyTorch operator.
#include "runtime/core/api.h"
#include "runtime/entry/cuda/extension.h"

namespace {

// `failure` is the library's status for a failed start.
int start(int failure, const char* call = __builtin_FUNCTION()) {
  if (rankle::runtime::controlled()) rankleLacks(call, "");
  return failure;
}

}  // namespace

extern "C" {
int cudnnCreate(void*) { return start(1); }
int cufftCreate(void*) { return start(7); }
int cusolverDnCreate(void*) { return start(1); }
int cusparseCreate(void*) { return start(1); }
}
