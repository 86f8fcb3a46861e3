// The calls that `rankle watch` records. Ring files store their positions in this list: add new ones at the end.
#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

namespace rankle::watch {

using CallId = uint16_t;

constexpr std::string_view kCallNames[] = {
    "",
    // Operations that ranks must agree on.
    "ncclAllReduce", "ncclBroadcast", "ncclBcast", "ncclReduce", "ncclAllGather", "ncclReduceScatter", "ncclAlltoAll",
    "ncclGather", "ncclScatter", "ncclSend", "ncclRecv",
    // Communicators.
    "ncclCommInitRank", "ncclCommInitRankConfig", "ncclCommInitRankScalable", "ncclCommInitAll", "ncclCommSplit",
    "ncclCommShrink", "ncclCommFinalize", "ncclCommDestroy", "ncclCommAbort", "ncclGroupStart", "ncclGroupEnd",
    // The CUDA runtime.
    "cudaSetDevice", "cudaDeviceSynchronize", "cudaDeviceReset", "cudaStreamCreate", "cudaStreamCreateWithFlags",
    "cudaStreamCreateWithPriority", "cudaStreamDestroy", "cudaStreamSynchronize", "cudaStreamQuery",
    "cudaStreamWaitEvent", "cudaEventRecord", "cudaEventRecordWithFlags", "cudaEventSynchronize", "cudaEventQuery",
    "cudaEventDestroy", "cudaLaunchKernel", "__cudaLaunchKernel", "cudaLaunchKernelExC", "cudaLaunchCooperativeKernel",
    "cudaLaunchHostFunc", "cudaGraphLaunch", "cudaFuncGetAttributes", "cudaFuncSetAttribute", "cudaMalloc",
    "cudaMallocHost", "cudaHostAlloc", "cudaFree", "cudaFreeHost", "cudaHostUnregister", "cudaMemcpy", "cudaMemcpy2D",
    "cudaMemcpyAsync", "cudaMemcpyToSymbol", "cudaMemcpyFromSymbol", "cudaMemset", "cudaMemsetAsync",
    // The CUDA driver.
    "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent", "cuCtxSynchronize", "cuStreamCreate", "cuStreamCreateWithPriority",
    "cuStreamDestroy", "cuStreamSynchronize", "cuStreamQuery", "cuStreamWaitEvent", "cuEventRecord",
    "cuEventSynchronize", "cuEventQuery", "cuEventDestroy", "cuLaunchKernel", "cuLaunchKernelEx", "cuModuleLoadData",
    "cuModuleLoadDataEx", "cuModuleGetFunction", "cuModuleUnload", "cuMemAlloc", "cuMemFree", "cuMemFreeHost",
    "cuMemcpyDtoH", "cuMemcpyHtoD"};

// An unknown name does not compile.
consteval CallId call_id(std::string_view name) {
  CallId id = 0;
  while (kCallNames[id] != name) ++id;
  return id;
}

constexpr std::string_view call_name(CallId id) { return id < std::size(kCallNames) ? kCallNames[id] : "a CUDA call"; }

constexpr bool is_transfer(CallId id) { return id == call_id("ncclSend") || id == call_id("ncclRecv"); }

constexpr bool is_init(CallId id) { return id >= call_id("ncclCommInitRank") && id <= call_id("ncclCommShrink"); }

}  // namespace rankle::watch
