// CUPTI needs a real driver. The calls with which profilers start it fail as they do on a machine without one, and
// PyTorch's profiler then goes on with the CPU alone.
#include "runtime/core/api.h"

namespace {

constexpr int kNotInitialized = 15;  // CUPTI_ERROR_NOT_INITIALIZED

int refuse_to_profile() {
  if (rankle::runtime::controlled()) {
    rankle::runtime::the_world().journal().remark(
        "CUPTI is not modelled, so the profiler recorded nothing of the GPUs.");
  }
  return kNotInitialized;
}

}  // namespace

#define RANKLE_CUPTI(name) \
  extern "C" int name() { return refuse_to_profile(); }

RANKLE_CUPTI(cuptiActivityDisable)
RANKLE_CUPTI(cuptiActivityEnable)
RANKLE_CUPTI(cuptiActivityEnableCudaEventDeviceTimestamps)
RANKLE_CUPTI(cuptiActivityEnableDriverApi)
RANKLE_CUPTI(cuptiActivityEnableRuntimeApi)
RANKLE_CUPTI(cuptiActivityFlushAll)
RANKLE_CUPTI(cuptiActivityGetNumDroppedRecords)
RANKLE_CUPTI(cuptiActivityPopExternalCorrelationId)
RANKLE_CUPTI(cuptiActivityPushExternalCorrelationId)
RANKLE_CUPTI(cuptiActivityRegisterCallbacks)
RANKLE_CUPTI(cuptiActivityRegisterTimestampCallback)
RANKLE_CUPTI(cuptiActivitySetAttribute)
RANKLE_CUPTI(cuptiEnableCallback)
RANKLE_CUPTI(cuptiEnableDomain)
RANKLE_CUPTI(cuptiFinalize)
RANKLE_CUPTI(cuptiGetVersion)
RANKLE_CUPTI(cuptiSubscribe)
RANKLE_CUPTI(cuptiUnsubscribe)
