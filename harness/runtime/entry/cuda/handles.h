// The handles that the program holds, and what they stand for.
#pragma once

#include <unordered_map>

#include "gpu/event.h"
#include "gpu/kernel.h"
#include "runtime/entry/cuda/entry.h"

namespace rankle::cuda {

// Handles are numbers that are never used twice, so a stale one is refused.
template <class Handle, class Pointer>
class Handles {
 public:
  static Handle add(Pointer pointer) {
    Handles& table = lasting<Handles>();
    const auto handle = reinterpret_cast<Handle>(table.last_ += sizeof(void*));
    table.pointers_[handle] = std::move(pointer);
    return handle;
  }

  // Null if there is none.
  static Pointer find(Handle handle) {
    const auto& pointers = lasting<Handles>().pointers_;
    const auto entry = pointers.find(handle);
    return entry != pointers.end() ? entry->second : nullptr;
  }

  static Handle find_or_add(const Pointer& pointer) {
    for (const auto& entry : lasting<Handles>().pointers_) {
      if (entry.second == pointer) return entry.first;
    }
    return add(pointer);
  }

  static Pointer take(Handle handle) {
    const auto node = lasting<Handles>().pointers_.extract(handle);
    return node.empty() ? nullptr : node.mapped();
  }

 private:
  std::unordered_map<Handle, Pointer> pointers_;
  uintptr_t last_ = 0x1000;
};

using Streams = Handles<cudaStream_t, Stream*>;
using Events = Handles<cudaEvent_t, EventPtr>;

// Default streams are those of `context`, or else of the thread's.
cudaError_t find_stream(cudaStream_t handle, Stream*& stream, Context* context = nullptr);

template <class Body>
cudaError_t with_stream(cudaStream_t handle, Body body) {
  Stream* stream = nullptr;
  RANKLE_TRY(find_stream(handle, stream));
  return body(*stream);
}

template <class Body>
cudaError_t with_event(cudaEvent_t handle, Body body) {
  const EventPtr event = Events::find(handle);
  return event != nullptr ? body(event) : cudaErrorInvalidResourceHandle;
}

template <class Body>
cudaError_t with_device(int device, Body body) {
  Context* context = primary_context(device);
  return context != nullptr ? body(*context) : cudaErrorInvalidDevice;
}

// Null if the handle is not a context's.
Context* find_context(CUcontext handle);
inline CUcontext handle_of(Context* context) { return reinterpret_cast<CUcontext>(context); }

// By the address of its host stub, or by a handle from `handle_of`. Null if there is none.
Function* find_function(const void* handle);
void* handle_of(Function& function);
// By the address of the host's twin of a __device__ variable.
cudaError_t find_symbol(const void* symbol, Range& range);

}  // namespace rankle::cuda
