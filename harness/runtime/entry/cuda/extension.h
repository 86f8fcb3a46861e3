// For stand-ins of other libraries, such as cuBLAS: work that is computed on the host, but behaves as a kernel.
#pragma once

#include <cuda_runtime_api.h>

#include "gpu/ptx/ptx.h"

extern "C" {

// Runs `work(data)` in stream order, once the ranges are known to be live and free of races. A graph that captures it
// runs it at each launch. `release(data)`, if given, is called when it can run no more, also after an error. `name`
// must last as long as the process. `site` is the program's call of `name`.
cudaError_t rankleEnqueueWork(cudaStream_t stream, const char* name, const rankle::ptx::Range* reads, size_t read_count,
                              const rankle::ptx::Range* writes, size_t write_count, uint64_t duration_ns,
                              void (*work)(void*), void* data, void (*release)(void*) = nullptr, void* site = nullptr);

// This use of the call is not modelled. That ends the run, or the rehearsal of a PyTorch operator.
[[noreturn]] void rankleLacks(const char* call, const char* use);
}
