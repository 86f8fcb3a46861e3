// Handles that give other processes this one's memory and events.
#include <cstring>

#include "gpu/shared_event.h"
#include "gpu/sharing.h"
#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

template <class Handle>
Handle pack(uint64_t id) {
  Handle handle{};
  std::memcpy(handle.reserved, &id, sizeof id);
  return handle;
}

template <class Handle>
uint64_t unpack(const Handle& handle) {
  uint64_t id = 0;
  std::memcpy(&id, handle.reserved, sizeof id);
  return id;
}

}  // namespace

extern "C" {

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return api(Needs::kContext, [&] {
    uint64_t id = 0;
    RANKLE_TRY(export_allocation(address_of(pointer), id));
    return give(handle, pack<cudaIpcMemHandle_t>(id));
  });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return api(Needs::kContext, [&] {
    if (pointer == nullptr || flags != cudaIpcMemLazyEnablePeerAccess) return cudaErrorInvalidValue;
    uint64_t address = 0;
    RANKLE_TRY(import_allocation(unpack(handle), address));
    return give(pointer, bytes_at(address));
  });
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return api(Needs::kContext, [&] { return close_import(address_of(pointer)); });
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return api([&] {
    return with_event(event, [&](const EventPtr& found) {
      if (found->shared == nullptr) return cudaErrorInvalidResourceHandle;
      return give(handle, pack<cudaIpcEventHandle_t>(found->shared->id));
    });
  });
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return api(Needs::kContext, [&] {
    SharedEvent* exported = find_shared_event(unpack(handle));
    if (event == nullptr || exported == nullptr) return cudaErrorInvalidValue;
    if (exported->owner == process().owner) return cudaErrorDeviceUninitialized;
    const EventPtr opened = create_event(current_context(), false);
    share_event(*opened, *exported);
    return give(event, Events::add(opened));
  });
}
}
