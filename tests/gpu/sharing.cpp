// Memory and events that two processes share, and memory that has two addresses in one.
#include <cuda.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "gpu_test.h"

// One end of a connection between two processes.
struct Peer {
  template <class T = char>
  void send(const T& value = {}) const {
    CHECK(write(end, &value, sizeof value) == sizeof value);
  }
  template <class T = char>
  T receive() const {
    T value{};
    CHECK(read(end, &value, sizeof value) == sizeof value);
    return value;
  }

  // With SCM_RIGHTS. It sends `file`, or receives one if that is -1.
  int pass_descriptor(int file) const {
    char byte = 0;
    iovec part{&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)] = {};
    msghdr message{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &file, sizeof file);
    CHECK((file >= 0 ? sendmsg(end, &message, 0) : recvmsg(end, &message, 0)) == 1);
    std::memcpy(&file, CMSG_DATA(header), sizeof file);
    return file;
  }

  int end;
};

template <class Owner, class Guest>
void in_two_processes(Owner owner, Guest guest) {
  int ends[2];
  int status = 0;
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  const pid_t child = fork();
  if (child == 0) guest(Peer{ends[1]}), _exit(0);
  owner(Peer{ends[0]});
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

float* export_to(const Peer& peer, float* data) {
  cudaIpcMemHandle_t handle{};
  OK(cudaIpcGetMemHandle(&handle, data));
  peer.send(handle);
  return data;
}

float* import_from(const Peer& peer) {
  void* data = nullptr;
  OK(cudaIpcOpenMemHandle(&data, peer.receive<cudaIpcMemHandle_t>(), cudaIpcMemLazyEnablePeerAccess));
  return static_cast<float*>(data);
}

BEHAVIOUR(memory_between_processes) {
  in_two_processes(
      [&](const Peer& peer) {
        float* data = on_device(3);
        cudaStream_t stream = new_stream();
        OK(cudaMemsetAsync(data + 1, 0, sizeof(float), stream));
        if (!bad) OK(cudaStreamSynchronize(stream));
        export_to(peer, data);
        peer.receive();
        CHECK(value_at(data + 2, stream) == 0);
        OK(cudaFree(data));
      },
      [](const Peer& peer) {
        OK(cudaSetDevice(1));
        float* data = import_from(peer);
        CHECK(value_at(data, nullptr) == 3);
        value_at(data + 1, nullptr);
        CHECK(cudaFree(data) == cudaErrorInvalidValue);
        OK(cudaMemsetAsync(data + 2, 0, sizeof(float), new_stream()), cudaIpcCloseMemHandle(data));
        peer.send();
      });
}

BEHAVIOUR(handles_that_are_refused) {
  cudaIpcMemHandle_t handle{};
  cudaIpcEventHandle_t event_handle{};
  cudaEvent_t event = nullptr;
  void* data = nullptr;
  CHECK(cudaIpcOpenMemHandle(&data, handle, cudaIpcMemLazyEnablePeerAccess) == cudaErrorInvalidValue);
  CHECK(cudaIpcGetMemHandle(&handle, pinned()) == cudaErrorInvalidValue);
  CHECK(cudaIpcCloseMemHandle(on_device()) == cudaErrorInvalidValue);
  OK(cudaIpcGetMemHandle(&handle, on_device()));
  CHECK(cudaIpcOpenMemHandle(&data, handle, cudaIpcMemLazyEnablePeerAccess) == cudaErrorDeviceUninitialized);
  CHECK(cudaEventCreateWithFlags(&event, cudaEventInterprocess) == cudaErrorInvalidValue);
  CHECK(cudaIpcGetEventHandle(&event_handle, new_event()) == cudaErrorInvalidResourceHandle);
}

BEHAVIOUR(owner_frees_shared_memory) {
  in_two_processes(
      [](const Peer& peer) {
        float* data = export_to(peer, on_device());
        peer.receive();
        OK(cudaFree(data));
        peer.send();
      },
      [&](const Peer& peer) {
        const float* data = import_from(peer);
        value_at(data, nullptr);
        peer.send();
        peer.receive();
        if (bad) value_at(data, nullptr);
      });
}

BEHAVIOUR(events_between_processes) {
  in_two_processes(
      [](const Peer& peer) {
        float* data = export_to(peer, on_device(3));
        cudaStream_t stream = new_stream();
        cudaEvent_t event = new_event(cudaEventInterprocess | cudaEventDisableTiming);
        cudaIpcEventHandle_t handle{};
        keep_busy_for_a_minute(stream);
        OK(cudaMemsetAsync(data, 0, kBytes, stream), cudaEventRecord(event, stream));
        OK(cudaIpcGetEventHandle(&handle, event));
        peer.send(handle);
        peer.receive();
        CHECK(cudaEventQuery(event) == cudaErrorNotReady);
        OK(cudaEventSynchronize(event));
        CHECK(value_at(data + 1, new_stream()) != 0);
        peer.send();
      },
      [&](const Peer& peer) {
        float* data = import_from(peer);
        cudaStream_t stream = new_stream();
        cudaEvent_t event = nullptr;
        OK(cudaIpcOpenEventHandle(&event, peer.receive<cudaIpcEventHandle_t>()));
        if (!bad) OK(cudaStreamWaitEvent(stream, event));
        OK(cudaMemsetAsync(data + 1, 1, sizeof(float), stream));
        keep_busy_for_a_minute(stream);
        OK(cudaEventRecord(event, stream));
        peer.send();
        peer.receive();
      });
}

constexpr size_t kBlockBytes = 2 << 20;
constexpr CUmemLocation kFirstGpu{CU_MEM_LOCATION_TYPE_DEVICE, 0};

CUmemGenericAllocationHandle new_block(CUmemLocation where = kFirstGpu,
                                       CUmemAllocationHandleType handles = CU_MEM_HANDLE_TYPE_NONE) {
  const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, handles, where};
  CUmemGenericAllocationHandle block = 0;
  OK(cudaFree(nullptr), cuMemCreate(&block, kBlockBytes, &properties, 0));
  return block;
}

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

float* map(CUmemGenericAllocationHandle block, CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
  const CUmemAccessDesc right{kFirstGpu, flags};
  CUdeviceptr base = 0;
  OK(cuMemAddressReserve(&base, kBlockBytes, 0, 0, 0), cuMemMap(base, kBlockBytes, 0, block, 0));
  OK(cuMemSetAccess(base, kBlockBytes, &right, 1));
  return reinterpret_cast<float*>(base);
}

BEHAVIOUR(block_mapped_twice) {
  float* first = map(new_block());
  cudaStream_t stream = new_stream();
  CUmemGenericAllocationHandle block = 0;
  OK(cudaMemsetAsync(first, 1, kBlockBytes, stream), cuMemRetainAllocationHandle(&block, first + 1));
  float* second = map(block);
  CHECK(value_at(second + 5, bad ? new_stream() : stream) != 0 || bad);
  OK(cudaMemsetAsync(second, 0, kBlockBytes, stream), cuMemRelease(block), cuMemRelease(block));
  CHECK(cuMemRelease(block) == CUDA_ERROR_INVALID_VALUE && value_at(first + 5000, stream) == 0);
}

BEHAVIOUR(read_only_mapping) {
  float* data = map(new_block(), CU_MEM_ACCESS_FLAGS_PROT_READ);
  unsigned long long flags = 0;
  OK(cuMemGetAccess(&flags, &kFirstGpu, address_of(data)));
  CHECK(flags == CU_MEM_ACCESS_FLAGS_PROT_READ && value_at(data, nullptr) == 0);
  if (bad) OK(cudaMemset(data, 0, 4), cudaDeviceSynchronize());
}

BEHAVIOUR(block_on_the_host) {
  const CUmemAccessDesc right{{CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  const CUmemGenericAllocationHandle block = new_block(right.location);
  float* data = map(block);
  CUmemAllocationProp properties{};
  OK(cuMemSetAccess(address_of(data), kBlockBytes, &right, 1),
     cuMemGetAllocationPropertiesFromHandle(&properties, block));
  OK(cudaMemcpy(data, on_device(4), kBytes, cudaMemcpyDefault));
  CHECK(data[0] == 4 && properties.location.type == right.location.type);
  CHECK(cuMemSetAccess(address_of(map(new_block())), kBlockBytes, &right, 1) != CUDA_SUCCESS);
}

BEHAVIOUR(block_between_processes) {
  constexpr auto kByDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  in_two_processes(
      [&](const Peer& peer) {
        const CUmemGenericAllocationHandle block = new_block(kFirstGpu, kByDescriptor);
        int file = -1;
        CHECK(cuMemExportToShareableHandle(&file, new_block(), kByDescriptor, 0) == CUDA_ERROR_INVALID_VALUE);
        OK(cuMemExportToShareableHandle(&file, block, kByDescriptor, 0), cudaMemset(map(block), 1, kBytes));
        if (!bad) OK(cudaDeviceSynchronize());
        peer.pass_descriptor(file);
      },
      [&](const Peer& peer) {
        CUmemGenericAllocationHandle block = 0;
        void* file = reinterpret_cast<void*>(static_cast<intptr_t>(peer.pass_descriptor(-1)));
        OK(cudaFree(nullptr), cuMemImportFromShareableHandle(&block, file, kByDescriptor));
        CHECK(value_at(map(block), nullptr) != 0 || bad);
      });
}
