// Kernel launches, functions' attributes, and occupancy.
#include "runtime/cuda/launches.h"

#include <algorithm>

#include "gpu/wait.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

using rankle::ptx::DeviceModel;

constexpr int kRegistersPerThread = 32;  // PTX does not say, and this many never limit occupancy.

// What <<<...>>> hands to the kernel's stub. Arguments that launch kernels themselves make it a stack.
struct Configuration {
  uint3 grid;
  uint3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};
constexpr unsigned kMostConfigurations = 8;
[[gnu::tls_model("initial-exec")]] thread_local Configuration configurations[kMostConfigurations];
[[gnu::tls_model("initial-exec")]] thread_local unsigned configuration_count = 0;

int blocks_that_fit(Function& function, int threads, size_t dynamic_bytes) {
  if (threads < 1 || threads > kThreadsPerBlock || dynamic_bytes > kMostSharedBytesPerBlock) return 0;
  const uint32_t bytes = function.module->code.resources(*function.kernel).static_shared_bytes + dynamic_bytes;
  return static_cast<int>(rankle::ptx::resident_blocks(threads, bytes));
}

cudaError_t launch(const void* handle, cudaStream_t stream, const Launch& shape, bool cooperative = false) {
  Function* function = find_function(handle);
  if (function == nullptr) return is_driver_call() ? cudaErrorInvalidResourceHandle : cudaErrorInvalidDeviceFunction;
  return with_stream(stream, [&](Stream& on) {
    if (!is_driver_call() && on.context != &current_context()) return cudaErrorInvalidResourceHandle;
    if (cooperative) {
      RANKLE_TRY(load(*function, *on.context));
      const auto threads = static_cast<int>(shape.block.x * shape.block.y * shape.block.z);
      const uint64_t room =
          uint64_t{DeviceModel::kMultiprocessors} * blocks_that_fit(*function, threads, shape.shared_bytes);
      if (uint64_t{shape.grid.x} * shape.grid.y * shape.grid.z > room) return cudaErrorCooperativeLaunchTooLarge;
    }
    return launch_kernel(*function, on, shape);
  });
}

// Returns whether the launch is cooperative. The two APIs number and lay out their attributes alike.
bool read_attributes(const CUlaunchAttribute* attributes, unsigned count) {
  bool cooperative = false;
  for (const CUlaunchAttribute& attribute : std::span(attributes, count)) {
    const auto& cluster = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) cooperative = attribute.value.cooperative != 0;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && cluster.x * cluster.y * cluster.z > 1) {
      not_modelled("with clusters");
    }
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
        attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
      not_modelled("with an event among its attributes");
    }
  }
  return cooperative;
}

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

Launch rankle::cuda::make_launch(dim3 grid, dim3 block, size_t shared_bytes, void** arguments, void** extra) {
  const std::byte* buffer = nullptr;
  size_t size = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const std::byte*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const size_t*>(extra[1]);
  }
  return {{grid.x, grid.y, grid.z},
          {block.x, block.y, block.z},
          shared_bytes,
          arguments,
          {buffer, buffer != nullptr ? size : 0}};
}

extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  if (configuration_count == kMostConfigurations) platform::lose_control("kernel launches are nested too deeply");
  configurations[configuration_count++] = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
  if (configuration_count == 0) return cudaErrorMissingConfiguration;
  const Configuration& top = configurations[--configuration_count];
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *stream = top.stream;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  return api([&] { return launch(function, stream, make_launch(grid, block, shared_bytes, arguments)); });
}

cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                        size_t shared_bytes, cudaStream_t stream) {
  return api([&] { return launch(function, stream, make_launch(grid, block, shared_bytes, arguments), true); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void** arguments) {
  return api([&] {
    if (config == nullptr) return cudaErrorInvalidValue;
    const bool cooperative =
        read_attributes(reinterpret_cast<const CUlaunchAttribute*>(config->attrs), config->numAttrs);
    return launch(function, config->stream,
                  make_launch(config->gridDim, config->blockDim, config->dynamicSmemBytes, arguments), cooperative);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                        unsigned z, unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
  return driver([&] {
    return launch(function, stream, make_launch({grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes, arguments, extra));
  });
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                                   unsigned y, unsigned z, unsigned shared_bytes, CUstream stream, void** arguments) {
  return driver([&] {
    return launch(function, stream, make_launch({grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes, arguments), true);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  return driver([&] {
    if (config == nullptr) return cudaErrorInvalidValue;
    const Launch shape = make_launch({config->gridDimX, config->gridDimY, config->gridDimZ},
                                     {config->blockDimX, config->blockDimY, config->blockDimZ}, config->sharedMemBytes,
                                     arguments, extra);
    return launch(function, config->hStream, shape, read_attributes(config->attrs, config->numAttrs));
  });
}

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
