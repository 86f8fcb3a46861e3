#include "runtime/entry/cuda/entry.h"

#include "runtime/core/api.h"
#include "runtime/entry/cuda/operators.h"

extern "C" {
// Set by the thunks in calls.S on the way to the function that does the work.
[[gnu::tls_model("initial-exec")]] thread_local const char* entered_as = nullptr;
[[gnu::tls_model("initial-exec")]] thread_local bool entered_per_thread = false;

// calls.S sends every call that has no definition here.
int call_is_not_modelled(const char* name) {
  if (!rankle::runtime::controlled()) return cudaErrorNotSupported;
  rankle::runtime::lose_control(rankle::world::Text(name, " is not modelled by the virtual GPUs"));
}
}

namespace rankle::cuda {

Entry::Entry(const char* name, void* site) : controlled_(runtime::controlled()) {
  const char* alias = std::exchange(entered_as, nullptr);
  const bool per_thread = std::exchange(entered_per_thread, false);
  if (!controlled_) return;
  enter_library();
  Thread& caller = thread();
  caller.origin = {
      .call = alias != nullptr ? alias : name, .site = reinterpret_cast<uint64_t>(site), .actor = platform::self()};
  if (const OperatorCall* call = current_operator()) caller.origin.operation = call->name;
  caller.origin.step = runtime::the_world().scene().step;
  caller.per_thread_default = per_thread;
  caller.named_stream = nullptr;
}

Entry::~Entry() {
  if (controlled_) leave_library();
}

cudaError_t Entry::admit(Needs needs) const {
  if (!controlled_) return cudaErrorNoDevice;
  if (needs == Needs::kNothing) return cudaSuccess;
  if (thread().in_host_function) return cudaErrorNotPermitted;
  if (process().owner == kNone && is_driver_call()) return cudaErrorInitializationError;
  RANKLE_TRY(initialize());
  adapt_pytorch();
  if (needs == Needs::kDevices) return cudaSuccess;
  RANKLE_TRY(process().sticky_error);
  return needs == Needs::kContext ? ensure_context() : cudaSuccess;
}

cudaError_t Entry::leave(cudaError_t result) const {
  if (!controlled_ || result == cudaSuccess) return result;
  if (result != cudaErrorNotReady && !is_driver_call()) thread().last_error = result;
  const bool is_launch_shape = result == cudaErrorInvalidConfiguration && is_driver_call();
  return is_launch_shape ? cudaErrorInvalidValue : result;
}

bool is_driver_call() {
  const std::string_view name = thread().origin.call;
  return name.starts_with("cu") && name[2] >= 'A' && name[2] <= 'Z';
}

cudaError_t ensure_context() {
  if (thread().context == nullptr && is_driver_call()) return cudaErrorDeviceUninitialized;
  current_context();
  return cudaSuccess;
}

void not_modelled(std::string_view use) {
  platform::lose_control(text(thread().origin.call, " ", use, " is not modelled by the virtual GPUs"));
}

}  // namespace rankle::cuda
