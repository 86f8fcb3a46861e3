// What a virtual GPU says about itself.
#include <cstdio>
#include <cstring>

#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

using Model = rankle::ptx::DeviceModel;

constexpr std::string_view kDeviceName = "rankle virtual GPU";
constexpr int kAttributes = 256;  // Those that are not listed below are 0: the feature is missing.

// A field of cudaDeviceProp, and the attribute that holds the same value.
struct Property {
  enum Type : uint8_t { kInt, kSize, kIntBefore13, kUnusedInts };
  int attribute;
  int value;
  Type type = kInt;
};

// In the order of the structure, from sharedMemPerBlock to the last field of CUDA 11.8.
#define A(name) CU_DEVICE_ATTRIBUTE_##name
constexpr Property kProperties[] = {
    {A(MAX_SHARED_MEMORY_PER_BLOCK), kSharedBytesPerBlock, Property::kSize},
    {A(MAX_REGISTERS_PER_BLOCK), 65536},
    {A(WARP_SIZE), 32},
    {A(MAX_PITCH), INT32_MAX, Property::kSize},
    {A(MAX_THREADS_PER_BLOCK), kThreadsPerBlock},
    {A(MAX_BLOCK_DIM_X), kThreadsPerBlock},
    {A(MAX_BLOCK_DIM_Y), kThreadsPerBlock},
    {A(MAX_BLOCK_DIM_Z), 64},
    {A(MAX_GRID_DIM_X), INT32_MAX},
    {A(MAX_GRID_DIM_Y), UINT16_MAX},
    {A(MAX_GRID_DIM_Z), UINT16_MAX},
    {A(CLOCK_RATE), Model::kClockKilohertz, Property::kIntBefore13},
    {A(TOTAL_CONSTANT_MEMORY), 65536, Property::kSize},
    {A(COMPUTE_CAPABILITY_MAJOR), 8},
    {A(COMPUTE_CAPABILITY_MINOR), 0},
    {A(TEXTURE_ALIGNMENT), 512, Property::kSize},
    {A(TEXTURE_PITCH_ALIGNMENT), 32, Property::kSize},
    {A(GPU_OVERLAP), 1, Property::kIntBefore13},
    {A(MULTIPROCESSOR_COUNT), Model::kMultiprocessors},
    {A(KERNEL_EXEC_TIMEOUT), 0, Property::kIntBefore13},
    {A(INTEGRATED), 0},
    {A(CAN_MAP_HOST_MEMORY), 1},
    {A(COMPUTE_MODE), 0, Property::kIntBefore13},
    {A(MAXIMUM_TEXTURE1D_LINEAR_WIDTH), 0, Property::kIntBefore13},
    {0, 39, Property::kUnusedInts},  // The other sizes of textures and surfaces.
    {A(SURFACE_ALIGNMENT), 512, Property::kSize},
    {A(CONCURRENT_KERNELS), 1},
    {A(ECC_ENABLED), 0},
    {A(PCI_BUS_ID), 0},
    {A(PCI_DEVICE_ID), 0},
    {A(PCI_DOMAIN_ID), 0},
    {A(TCC_DRIVER), 0},
    {A(ASYNC_ENGINE_COUNT), 2},
    {A(UNIFIED_ADDRESSING), 1},
    {A(MEMORY_CLOCK_RATE), 1'000'000, Property::kIntBefore13},
    {A(GLOBAL_MEMORY_BUS_WIDTH), 4096},
    {A(L2_CACHE_SIZE), 1 << 20},
    {A(MAX_PERSISTING_L2_CACHE_SIZE), 0},
    {A(MAX_THREADS_PER_MULTIPROCESSOR), Model::kThreadsPerMultiprocessor},
    {A(STREAM_PRIORITIES_SUPPORTED), 1},
    {A(GLOBAL_L1_CACHE_SUPPORTED), 1},
    {A(LOCAL_L1_CACHE_SUPPORTED), 1},
    {A(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR), Model::kSharedBytesPerMultiprocessor, Property::kSize},
    {A(MAX_REGISTERS_PER_MULTIPROCESSOR), 65536},
    {A(MANAGED_MEMORY), 1},
    {A(MULTI_GPU_BOARD), 0},
    {A(MULTI_GPU_BOARD_GROUP_ID), 0},
    {A(HOST_NATIVE_ATOMIC_SUPPORTED), 0},
    {A(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO), 2, Property::kIntBefore13},
    {A(PAGEABLE_MEMORY_ACCESS), 0},
    {A(CONCURRENT_MANAGED_ACCESS), 1},
    {A(COMPUTE_PREEMPTION_SUPPORTED), 1},
    {A(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM), 1},
    {A(COOPERATIVE_LAUNCH), 1},
    {A(COOPERATIVE_MULTI_DEVICE_LAUNCH), 0, Property::kIntBefore13},
    {A(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), kMostSharedBytesPerBlock, Property::kSize},
    {A(PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES), 0},
    {A(DIRECT_MANAGED_MEM_ACCESS_FROM_HOST), 0},
    {A(MAX_BLOCKS_PER_MULTIPROCESSOR), Model::kBlocksPerMultiprocessor},
    {A(MAX_ACCESS_POLICY_WINDOW_SIZE), 0},
    {A(RESERVED_SHARED_MEMORY_PER_BLOCK), kReservedSharedBytes, Property::kSize},
};
// CUDA 12 goes on with these.
constexpr Property kLaterProperties[] = {
    {A(HOST_REGISTER_SUPPORTED), 1},
    {A(SPARSE_CUDA_ARRAY_SUPPORTED), 0},
    {A(READ_ONLY_HOST_REGISTER_SUPPORTED), 1},
    {A(TIMELINE_SEMAPHORE_INTEROP_SUPPORTED), 0},
    {A(MEMORY_POOLS_SUPPORTED), 1},
    {0, 5, Property::kUnusedInts},
    {A(IPC_EVENT_SUPPORTED), 1},
    {0, 65, Property::kUnusedInts},
};
// These have no field.
constexpr Property kAttributesAlone[] = {{A(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED), 1},
                                         {A(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED), 1},
                                         {A(HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED), 1}};
#undef A

int bus_of(const Context& context) { return context.gpu % 256; }
int domain_of(const Context& context) { return context.gpu / 256; }

int value_of(const Property& property, const Context& context) {
  if (property.attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) return bus_of(context);
  return property.attribute == CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID ? domain_of(context) : property.value;
}

CUuuid uuid_of(const Context& context) {
  CUuuid uuid{"rankle"};
  std::memcpy(&uuid.bytes[12], &context.gpu, sizeof context.gpu);
  return uuid;
}

// CUDA 13 took fields out of the middle of cudaDeviceProp, so it is written field by field.
cudaError_t write_properties(cudaDeviceProp* properties, int device, int major) {
  if (properties == nullptr) return cudaErrorInvalidValue;
  return with_device(device, [&](const Context& context) {
    auto* const bytes = reinterpret_cast<std::byte*>(properties);
    size_t offset = offsetof(cudaDeviceProp, sharedMemPerBlock);
    std::memset(bytes, 0, offset);
    kDeviceName.copy(properties->name, kDeviceName.size());
    properties->uuid = uuid_of(context);
    properties->totalGlobalMem = kDeviceBytes;
    const auto put = [&](auto value) {
      offset = (offset + sizeof value - 1) / sizeof value * sizeof value;
      std::memcpy(bytes + offset, &value, sizeof value);
      offset += sizeof value;
    };
    const auto write = [&](const Property& property) {
      for (int count = 0; property.type == Property::kUnusedInts && count < property.value; ++count) put(0);
      if (property.type == Property::kSize) put(static_cast<size_t>(property.value));
      if (property.type == Property::kInt || (property.type == Property::kIntBefore13 && major < 13)) {
        put(value_of(property, context));
      }
    };
    for (const Property& property : kProperties) write(property);
    for (const Property& property : std::span(kLaterProperties).first(major >= 12 ? std::size(kLaterProperties) : 0))
      write(property);
    return cudaSuccess;
  });
}

}  // namespace

extern "C" {

cudaError_t rankleGetDeviceProperties11(cudaDeviceProp* properties, int device) {
  return api(Needs::kDevices, [&] { return write_properties(properties, device, 11); });
}

cudaError_t rankleGetDeviceProperties12(cudaDeviceProp* properties, int device) {
  return api(Needs::kDevices, [&] { return write_properties(properties, device, 12); });
}

cudaError_t rankleGetDeviceProperties13(cudaDeviceProp* properties, int device) {
  return api(Needs::kDevices, [&] { return write_properties(properties, device, 13); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return api(Needs::kDevices, [&] {
    return with_device(device, [&](const Context& context) {
      const int number = attribute;
      if (number < 1 || number >= kAttributes) return cudaErrorInvalidValue;
      for (const auto table :
           std::initializer_list<std::span<const Property>>{kProperties, kLaterProperties, kAttributesAlone}) {
        for (const Property& property : table) {
          if (property.attribute == number) return give(value, value_of(property, context));
        }
      }
      return give(value, 0);
    });
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int size, int device) {
  return api(Needs::kDevices, [&] {
    return with_device(device, [&](const Context& context) {
      if (id == nullptr || size < 1) return cudaErrorInvalidValue;
      std::snprintf(id, size, "%04X:%02X:00.0", domain_of(context), bus_of(context));
      return cudaSuccess;
    });
  });
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* id) {
  return api(Needs::kDevices, [&] {
    int domain = 0;
    int bus = 0;
    if (id == nullptr || std::sscanf(id, "%8x:%2x:", &domain, &bus) != 2) return cudaErrorInvalidValue;
    for (const Context* context : process().primaries) {
      if (domain_of(*context) == domain && bus_of(*context) == bus) return give(device, context->device);
    }
    return cudaErrorInvalidDevice;
  });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return driver(Needs::kDevices, [&] {
    if (name == nullptr || size < 1) return cudaErrorInvalidValue;
    name[kDeviceName.copy(name, size - 1)] = '\0';
    return primary_context(device) != nullptr ? cudaSuccess : cudaErrorInvalidDevice;
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return driver(Needs::kDevices,
                [&] { return with_device(device, [&](Context& c) { return give(uuid, uuid_of(c)); }); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return driver(Needs::kDevices,
                [&] { return with_device(device, [&](Context&) { return give(bytes, kDeviceBytes); }); });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  const cudaError_t error = cudaDeviceGetAttribute(major, cudaDevAttrComputeCapabilityMajor, device);
  return static_cast<CUresult>(
      error != cudaSuccess ? error : cudaDeviceGetAttribute(minor, cudaDevAttrComputeCapabilityMinor, device));
}
}
