// The CUDA driver's entry points, for programs that call it themselves.
#include <cuda.h>

#include "watch/recorder/call.h"

namespace {

using Status = CUresult;
constexpr Status kMissing = CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND;
constexpr Status kNotReady = CUDA_ERROR_NOT_READY;

bool succeeded(Status status) { return status == CUDA_SUCCESS; }

bool is_blocking(unsigned flags) { return (flags & CU_STREAM_NON_BLOCKING) == 0; }

}  // namespace

// clang-format off
// cuda.h turns some names into others that end in _v2: the symbol gets the new name, and the report the old.
RANKLE_WATCH(cuDevicePrimaryCtxRetain, (CUcontext* context, CUdevice device), (context, device), ,
    call.retained_context(*context, device))
RANKLE_WATCH(cuCtxSetCurrent, (CUcontext context), (context), , call.set_context(context))
RANKLE_WATCH(cuCtxSynchronize, (), (), call.drains(true), )

RANKLE_WATCH(cuStreamCreate, (CUstream* made, unsigned flags), (made, flags), ,
    call.created_stream(*made, is_blocking(flags)))
RANKLE_WATCH(cuStreamCreateWithPriority, (CUstream* made, unsigned flags, int priority), (made, flags, priority), ,
    call.created_stream(*made, is_blocking(flags)))
RANKLE_WATCH(cuStreamDestroy, (CUstream stream), (stream), call.destroyed_stream(stream), )
RANKLE_WATCH_STREAM(cuStreamSynchronize, _ptsz, (CUstream stream), (stream), call.waits_for_stream(stream), )
RANKLE_WATCH_STREAM(cuStreamQuery, _ptsz, (CUstream stream), (stream), call.queries_stream(stream), )
RANKLE_WATCH_STREAM(cuStreamWaitEvent, _ptsz, (CUstream stream, CUevent event, unsigned flags), (stream, event, flags), ,
    call.stream_waits(stream, event))

RANKLE_WATCH_STREAM(cuEventRecord, _ptsz, (CUevent event, CUstream stream), (event, stream), ,
    call.recorded_event(event, stream))
RANKLE_WATCH(cuEventSynchronize, (CUevent event), (event), call.waits_for_event(event), )
RANKLE_WATCH(cuEventQuery, (CUevent event), (event), call.queries_event(event), )
RANKLE_WATCH(cuEventDestroy, (CUevent event), (event), call.destroyed_event(event), )

RANKLE_WATCH_STREAM(cuLaunchKernel, _ptsz,
    (CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
     CUstream stream, void** arguments, void** extra),
    (kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra), call.launches(kernel, stream), )
RANKLE_WATCH_STREAM(cuLaunchKernelEx, _ptsz,
    (const CUlaunchConfig* config, CUfunction kernel, void** arguments, void** extra),
    (config, kernel, arguments, extra), if (config) call.launches(kernel, config->hStream), )

RANKLE_WATCH(cuModuleLoadData, (CUmodule* module, const void* image), (module, image), call.drains(false), )
RANKLE_WATCH(cuModuleLoadDataEx, (CUmodule* module, const void* image, unsigned count, CUjit_option* keys, void** values),
    (module, image, count, keys, values), call.drains(false), )
RANKLE_WATCH(cuModuleGetFunction, (CUfunction* kernel, CUmodule module, const char* name), (kernel, module, name),
    call.drains(false), )
RANKLE_WATCH(cuModuleUnload, (CUmodule module), (module), call.drains(false), )

RANKLE_WATCH(cuMemAlloc, (CUdeviceptr* memory, size_t size), (memory, size), call.drains(false), )
RANKLE_WATCH(cuMemFree, (CUdeviceptr memory), (memory), call.drains(false), )
RANKLE_WATCH(cuMemFreeHost, (void* memory), (memory), call.drains(false), )
RANKLE_WATCH(cuMemcpyDtoH, (void* to, CUdeviceptr from, size_t size), (to, from, size), call.copies(nullptr, size > 0), )
RANKLE_WATCH(cuMemcpyHtoD, (CUdeviceptr to, const void* from, size_t size), (to, from, size), call.copies(nullptr, false), )
// clang-format on
