// Kernel launches.
#include "runtime/entry/cuda/launches.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

using rankle::ptx::DeviceModel;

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

cudaError_t launch(const void* handle, cudaStream_t stream, const Launch& shape, bool cooperative = false) {
  Function* function = find_function(handle);
  if (function == nullptr) return is_driver_call() ? cudaErrorInvalidResourceHandle : cudaErrorInvalidDeviceFunction;
  return with_stream(stream, [&](Stream& on) {
    if (!is_driver_call() && on.context != &current_context()) return cudaErrorInvalidResourceHandle;
    if (replaces_kernels()) return replace_kernel(*function, on);
    if (Task task; make_pytorch_task(*function, shape, task)) {
      RANKLE_TRY(load_unread(*function, *on.context));
      return launch_task(on, std::move(task));
    }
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
}
