// The CUDA runtime's entry points that can wait or that order streams. All others go straight to the library.
#include <cuda_runtime_api.h>

#include "watch/recorder/call.h"

namespace {

using Status = cudaError_t;
constexpr Status kMissing = cudaErrorSharedObjectSymbolNotFound;
constexpr Status kNotReady = cudaErrorNotReady;

bool succeeded(Status status) { return status == cudaSuccess; }

bool is_blocking(unsigned flags) { return (flags & cudaStreamNonBlocking) == 0; }

}  // namespace

// clang-format off
RANKLE_WATCH(cudaSetDevice, (int device), (device), , call.set_device(device))
RANKLE_WATCH(cudaDeviceSynchronize, (), (), call.drains(true), )
RANKLE_WATCH(cudaDeviceReset, (), (), call.drains(true), )

RANKLE_WATCH(cudaStreamCreate, (cudaStream_t* made), (made), , call.created_stream(*made, true))
RANKLE_WATCH(cudaStreamCreateWithFlags, (cudaStream_t* made, unsigned flags), (made, flags), ,
    call.created_stream(*made, is_blocking(flags)))
RANKLE_WATCH(cudaStreamCreateWithPriority, (cudaStream_t* made, unsigned flags, int priority), (made, flags, priority), ,
    call.created_stream(*made, is_blocking(flags)))
RANKLE_WATCH(cudaStreamDestroy, (cudaStream_t stream), (stream), call.destroyed_stream(stream), )
RANKLE_WATCH_STREAM(cudaStreamSynchronize, _ptsz, (cudaStream_t stream), (stream), call.waits_for_stream(stream), )
RANKLE_WATCH_STREAM(cudaStreamQuery, _ptsz, (cudaStream_t stream), (stream), call.queries_stream(stream), )
RANKLE_WATCH_STREAM(cudaStreamWaitEvent, _ptsz, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
    (stream, event, flags), , call.stream_waits(stream, event))

RANKLE_WATCH_STREAM(cudaEventRecord, _ptsz, (cudaEvent_t event, cudaStream_t stream), (event, stream), ,
    call.recorded_event(event, stream))
RANKLE_WATCH_STREAM(cudaEventRecordWithFlags, _ptsz, (cudaEvent_t event, cudaStream_t stream, unsigned flags),
    (event, stream, flags), , call.recorded_event(event, stream))
RANKLE_WATCH(cudaEventSynchronize, (cudaEvent_t event), (event), call.waits_for_event(event), )
RANKLE_WATCH(cudaEventQuery, (cudaEvent_t event), (event), call.queries_event(event), )
RANKLE_WATCH(cudaEventDestroy, (cudaEvent_t event), (event), call.destroyed_event(event), )

RANKLE_WATCH_STREAM(cudaLaunchKernel, _ptsz,
    (const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream),
    (kernel, grid, block, arguments, shared, stream), call.launches(kernel, stream), )
// What <<<...>>> calls from CUDA 13 on.
RANKLE_WATCH_STREAM(__cudaLaunchKernel, _ptsz,
    (cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream),
    (kernel, grid, block, arguments, shared, stream), call.launches(kernel, stream), )
RANKLE_WATCH_STREAM(cudaLaunchCooperativeKernel, _ptsz,
    (const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream),
    (kernel, grid, block, arguments, shared, stream), call.launches(kernel, stream), )
RANKLE_WATCH_STREAM(cudaLaunchKernelExC, _ptsz, (const cudaLaunchConfig_t* config, const void* kernel, void** arguments),
    (config, kernel, arguments), if (config) call.launches(kernel, config->stream), )
RANKLE_WATCH_STREAM(cudaLaunchHostFunc, _ptsz, (cudaStream_t stream, cudaHostFn_t work, void* data),
    (stream, work, data), call.queues(stream), )
RANKLE_WATCH_STREAM(cudaGraphLaunch, _ptsz, (cudaGraphExec_t graph, cudaStream_t stream), (graph, stream),
    call.queues(stream), )
RANKLE_WATCH(cudaFuncGetAttributes, (cudaFuncAttributes* attributes, const void* kernel), (attributes, kernel),
    call.drains(false), )
RANKLE_WATCH(cudaFuncSetAttribute, (const void* kernel, cudaFuncAttribute attribute, int value),
    (kernel, attribute, value), call.drains(false), )

RANKLE_WATCH(cudaMalloc, (void** memory, size_t size), (memory, size), call.drains(false), )
RANKLE_WATCH(cudaMallocHost, (void** memory, size_t size), (memory, size), call.drains(false), )
RANKLE_WATCH(cudaHostAlloc, (void** memory, size_t size, unsigned flags), (memory, size, flags), call.drains(false), )
RANKLE_WATCH(cudaFree, (void* memory), (memory), if (memory) call.drains(false), )
RANKLE_WATCH(cudaFreeHost, (void* memory), (memory), call.drains(false), )
RANKLE_WATCH(cudaHostUnregister, (void* memory), (memory), call.drains(false), )

RANKLE_WATCH_STREAM(cudaMemcpy, _ptds, (void* to, const void* from, size_t size, cudaMemcpyKind kind),
    (to, from, size, kind), call.copies(nullptr, size > 0 && kind == cudaMemcpyDeviceToHost), )
RANKLE_WATCH_STREAM(cudaMemcpy2D, _ptds,
    (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height, cudaMemcpyKind kind),
    (to, to_pitch, from, from_pitch, width, height, kind), call.copies(nullptr, false), )
RANKLE_WATCH_STREAM(cudaMemcpyToSymbol, _ptds,
    (const void* symbol, const void* from, size_t size, size_t offset, cudaMemcpyKind kind),
    (symbol, from, size, offset, kind), call.copies(nullptr, false), )
RANKLE_WATCH_STREAM(cudaMemcpyFromSymbol, _ptds,
    (void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind),
    (to, symbol, size, offset, kind), call.copies(nullptr, false), )
RANKLE_WATCH_STREAM(cudaMemcpyAsync, _ptsz,
    (void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream),
    (to, from, size, kind, stream), call.copies(stream, false), )
RANKLE_WATCH_STREAM(cudaMemset, _ptds, (void* to, int value, size_t size), (to, value, size),
    call.copies(nullptr, false), )
RANKLE_WATCH_STREAM(cudaMemsetAsync, _ptsz, (void* to, int value, size_t size, cudaStream_t stream),
    (to, value, size, stream), call.queues(stream), )
// clang-format on
