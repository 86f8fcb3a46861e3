// Kernels' attributes and occupancy.
#include <algorithm>

#include "gpu/wait.h"
#include "runtime/entry/cuda/launches.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

using rankle::ptx::DeviceModel;

constexpr int kRegistersPerThread = 32;  // PTX does not say, and this many never limit occupancy.

int attribute_of(Function& function, CUfunction_attribute attribute) {
  const rankle::ptx::Resources resources = function.module->code.resources(*function.kernel);
  const auto most_threads = static_cast<int>(function.kernel->max_threads);
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return most_threads != 0 ? most_threads : kThreadsPerBlock;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return static_cast<int>(resources.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return static_cast<int>(resources.local_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return kRegistersPerThread;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return resources.architecture != 0 ? static_cast<int>(resources.architecture) : 80;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return max_dynamic_shared_bytes(function);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return -1;
    default:
      return 0;
  }
}

// The other attributes are hints.
cudaError_t set_attribute(const void* handle, int attribute, int value) {
  return with_function(handle, [&](Function& function) {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return cudaSuccess;
    const int room = kMostSharedBytesPerBlock - attribute_of(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    return value >= 0 && value <= room ? give(&function.max_dynamic_shared_bytes, value) : cudaErrorInvalidValue;
  });
}

}  // namespace

extern "C" {

// Field by field, since the structure is shorter in CUDA 11.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return api([&] {
    if (attributes == nullptr) return cudaErrorInvalidValue;
    return with_function(function, [&](Function& found) {
      attributes->sharedSizeBytes = attribute_of(found, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
      attributes->constSizeBytes = 0;
      attributes->localSizeBytes = attribute_of(found, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
      attributes->maxThreadsPerBlock = attribute_of(found, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
      attributes->numRegs = kRegistersPerThread;
      attributes->ptxVersion = attributes->binaryVersion = attribute_of(found, CU_FUNC_ATTRIBUTE_PTX_VERSION);
      attributes->cacheModeCA = 0;
      attributes->maxDynamicSharedSizeBytes = max_dynamic_shared_bytes(found);
      attributes->preferredShmemCarveout = -1;
      return cudaSuccess;
    });
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return driver([&] {
    return with_function(function, [&](Function& found) { return give(value, attribute_of(found, attribute)); });
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return api([&] { return set_attribute(function, attribute, value); });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice) {
  return driver([&] { return set_attribute(kernel, attribute, value); });
}

cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache) {
  return api(Needs::kContext, [&] {
    return with_function(function, [](Function&) {
      may_drain(current_context(), "configure kernels before the first collective is queued");
      return cudaSuccess;
    });
  });
}

CUresult cuFuncLoad(CUfunction function) {
  return driver([&] { return with_function(function, [](Function&) { return cudaSuccess; }); });
}

CUresult cuFuncIsLoaded(CUfunctionLoadingState* state, CUfunction function) {
  return driver(Needs::kContext, [&] {
    const Function* found = find_function(function);
    if (found == nullptr) return cudaErrorInvalidResourceHandle;
    host_step(current_context().topic, Access::kRead);
    return give(state, is_loaded(*found, current_context()));
  });
}

cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return api([&] {
    const Function* found = find_function(function);
    return found != nullptr ? give(name, found->name.c_str()) : cudaErrorInvalidDeviceFunction;
  });
}

cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset, size_t* size) {
  return api([&] {
    return with_function(function, [&](Function& found) {
      if (index >= found.kernel->parameters.size()) return cudaErrorInvalidValue;
      give_if_asked(size, found.kernel->parameters[index].size);
      return give(offset, found.kernel->parameters[index].offset);
    });
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads,
                                                          size_t shared_bytes) {
  return api([&] {
    return with_function(function,
                         [&](Function& found) { return give(blocks, blocks_that_fit(found, threads, shared_bytes)); });
  });
}

CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction function,
                                          CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes, int limit) {
  return driver([&] {
    return with_function(function, [&](Function& found) {
      const int most = attribute_of(found, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
      int best_threads = 0;
      int best_blocks = 0;
      for (int threads = limit > 0 ? std::min(limit, most) : most; threads > 0; threads = (threads - 1) / 32 * 32) {
        const int blocks =
            blocks_that_fit(found, threads, shared_bytes_for != nullptr ? shared_bytes_for(threads) : shared_bytes);
        if (blocks * threads <= best_blocks * best_threads) continue;
        best_threads = threads;
        best_blocks = blocks;
      }
      RANKLE_TRY(give(grid, best_blocks * DeviceModel::kMultiprocessors));
      return give(block, best_threads);
    });
  });
}
}
