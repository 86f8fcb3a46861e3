// What all entry points of the stand-in CUDA and NCCL libraries share. calls.S lists them, and their other names.
#pragma once

#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "gpu/lasting.h"
#include "gpu/process.h"

namespace rankle::cuda {

using namespace gpu;  // NOLINT(google-build-using-namespace): entry points are written in the rules' words.

enum class Needs : uint8_t {
  kNothing,
  kDevices,  // CUDA is initialised.
  kHealth,   // And no kernel has failed.
  kContext,  // And the thread has a context.
};

// One call from the program into the library.
class Entry {
 public:
  Entry(const char* name, void* site);
  ~Entry();
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  // Why the call cannot be made, if it cannot.
  cudaError_t admit(Needs needs) const;
  // Keeps the runtime API's last error, and returns `result`.
  cudaError_t leave(cudaError_t result) const;

 private:
  bool controlled_;
};

// What a call's body returns to leave the rehearsal of an operator (operators.h). It is no error of CUDA's.
constexpr cudaError_t kAbandonRehearsal = cudaErrorApiFailureBase;
[[noreturn]] void abandon_rehearsal();

// The body of a runtime call. The two APIs give equal errors equal numbers, so many driver calls are other names for
// these.
template <class Body>
[[gnu::always_inline]] inline cudaError_t api(Needs needs, Body body, const char* name = __builtin_FUNCTION()) {
  {
    const Entry entry(name, __builtin_return_address(0));
    const cudaError_t refusal = entry.admit(needs);
    const cudaError_t result = refusal != cudaSuccess ? refusal : body();
    if (result != kAbandonRehearsal) return entry.leave(result);
  }
  abandon_rehearsal();  // It throws, and this library runs no destructors then.
}

template <class Body>
[[gnu::always_inline]] inline cudaError_t api(Body body, const char* name = __builtin_FUNCTION()) {
  return api(Needs::kHealth, body, name);
}

template <class Body>
[[gnu::always_inline]] inline CUresult driver(Needs needs, Body body, const char* name = __builtin_FUNCTION()) {
  return static_cast<CUresult>(api(needs, body, name));
}

template <class Body>
[[gnu::always_inline]] inline CUresult driver(Body body, const char* name = __builtin_FUNCTION()) {
  return driver(Needs::kHealth, body, name);
}

bool is_driver_call();
// The driver API wants a current context; the runtime API makes one.
cudaError_t ensure_context();

// Stores a result that the caller must have made room for.
template <class T, class Value>
cudaError_t give(T* place, const Value& value) {
  if (place == nullptr) return cudaErrorInvalidValue;
  *place = static_cast<T>(value);
  return cudaSuccess;
}

template <class T, class Value>
void give_if_asked(T* place, const Value& value) {
  if (place != nullptr) *place = static_cast<T>(value);
}

// Ends the run as inconclusive: this use of the call in progress is not modelled.
[[noreturn]] void not_modelled(std::string_view use);

// A library registers a fat binary. If it is PyTorch's, the next call that needs a device loads the adapter.
void note_image(void* image);
void adapt_pytorch();
bool has_pytorch_adapter();

// Hides the library's own memory accesses from ThreadSanitizer, and tells it what host functions are ordered after.
void enter_library();
void leave_library();
// The first of these alone, for code that interrupts the program.
struct Unsanitized {
  Unsanitized();
  ~Unsanitized();
  Unsanitized(const Unsanitized&) = delete;
  Unsanitized& operator=(const Unsanitized&) = delete;
};

}  // namespace rankle::cuda
