// Error states, and the names and texts of errors.
#include "runtime/entry/cuda/entry.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

struct ErrorWords {
  int code;
  const char* runtime_name;
  const char* driver_name;  // Null if only the runtime has it.
  const char* meaning;
};

#define BOTH(runtime, driver, meaning) \
  { cudaError##runtime, "cudaError" #runtime, "CUDA_ERROR_" #driver, meaning }
#define RUNTIME(runtime, meaning) \
  { cudaError##runtime, "cudaError" #runtime, nullptr, meaning }
constexpr ErrorWords kErrors[] = {
    {cudaSuccess, "cudaSuccess", "CUDA_SUCCESS", "no error"},
    BOTH(InvalidValue, INVALID_VALUE, "invalid argument"),
    BOTH(MemoryAllocation, OUT_OF_MEMORY, "out of memory"),
    BOTH(InitializationError, NOT_INITIALIZED, "initialization error"),
    BOTH(CudartUnloading, DEINITIALIZED, "driver shutting down"),
    RUNTIME(InvalidConfiguration, "invalid configuration argument"),
    RUNTIME(InvalidPitchValue, "invalid pitch argument"),
    RUNTIME(InvalidSymbol, "invalid device symbol"),
    RUNTIME(InvalidMemcpyDirection, "invalid copy direction for memcpy"),
    RUNTIME(InsufficientDriver, "the driver is too old for this runtime"),
    RUNTIME(MissingConfiguration, "the kernel call is not configured"),
    RUNTIME(InvalidDeviceFunction, "invalid device function"),
    BOTH(NoDevice, NO_DEVICE, "no CUDA-capable device is detected"),
    BOTH(InvalidDevice, INVALID_DEVICE, "invalid device ordinal"),
    BOTH(InvalidKernelImage, INVALID_IMAGE, "device kernel image is invalid"),
    BOTH(DeviceUninitialized, INVALID_CONTEXT, "invalid device context"),
    BOTH(NoKernelImageForDevice, NO_BINARY_FOR_GPU, "no kernel image is available for the device"),
    BOTH(UnsupportedLimit, UNSUPPORTED_LIMIT, "the limit is not supported"),
    BOTH(InvalidPtx, INVALID_PTX, "the PTX is invalid"),
    BOTH(FileNotFound, FILE_NOT_FOUND, "file not found"),
    BOTH(InvalidResourceHandle, INVALID_HANDLE, "invalid resource handle"),
    BOTH(IllegalState, ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    BOTH(SymbolNotFound, NOT_FOUND, "named symbol not found"),
    BOTH(NotReady, NOT_READY, "device not ready"),
    BOTH(IllegalAddress, ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    BOTH(LaunchOutOfResources, LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    BOTH(PeerAccessAlreadyEnabled, PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    BOTH(PeerAccessNotEnabled, PEER_ACCESS_NOT_ENABLED, "peer access has not been enabled"),
    BOTH(Assert, ASSERT, "device-side assert triggered"),
    BOTH(HostMemoryAlreadyRegistered, HOST_MEMORY_ALREADY_REGISTERED, "the memory is already registered"),
    BOTH(HostMemoryNotRegistered, HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    BOTH(LaunchFailure, LAUNCH_FAILED, "unspecified launch failure"),
    BOTH(CooperativeLaunchTooLarge, COOPERATIVE_LAUNCH_TOO_LARGE, "too many blocks in cooperative launch"),
    BOTH(NotPermitted, NOT_PERMITTED, "operation not permitted"),
    BOTH(NotSupported, NOT_SUPPORTED, "operation not supported"),
    BOTH(StreamCaptureUnsupported, STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    BOTH(StreamCaptureInvalidated, STREAM_CAPTURE_INVALIDATED, "an earlier error has spoiled the capture"),
    BOTH(StreamCaptureMerge, STREAM_CAPTURE_MERGE, "the operation would merge two captures"),
    BOTH(StreamCaptureUnmatched, STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    BOTH(StreamCaptureUnjoined, STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    BOTH(StreamCaptureIsolation, STREAM_CAPTURE_ISOLATION, "the capture would depend on work outside it"),
    BOTH(StreamCaptureImplicit, STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capturing stream"),
    BOTH(CapturedEvent, CAPTURED_EVENT, "the event was last recorded in a capture"),
    BOTH(StreamCaptureWrongThread, STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread"),
    BOTH(GraphExecUpdateFailure, GRAPH_EXEC_UPDATE_FAILURE, "the graph differs too much to be updated"),
    BOTH(Unknown, UNKNOWN, "unknown error"),
};
#undef BOTH
#undef RUNTIME

const ErrorWords& words_for(int code) {
  static constexpr ErrorWords kUnrecognized{-1, "unrecognized error code", nullptr, "unrecognized error code"};
  for (const ErrorWords& words : kErrors) {
    if (words.code == code) return words;
  }
  return kUnrecognized;
}

CUresult give_driver_words(int code, const char* ErrorWords::*which, const char** text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *text = words_for(code).driver_name != nullptr ? words_for(code).*which : nullptr;
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

[[gnu::always_inline]] inline cudaError_t last_error(bool clears, const char* name = __builtin_FUNCTION()) {
  const Entry entry(name, __builtin_return_address(0));
  RANKLE_TRY(entry.admit(Needs::kNothing));
  RANKLE_TRY(process().sticky_error);
  return clears ? std::exchange(thread().last_error, cudaSuccess) : thread().last_error;
}

}  // namespace

extern "C" {

// The driver's log explains errors in words that no header gives. Ours is empty, so a callback is never called.
CUresult cuLogsRegisterCallback(CUlogsCallback callback, void*, CUlogsCallbackHandle* handle) {
  return driver(Needs::kNothing, [&] {
    if (callback == nullptr) return cudaErrorInvalidValue;
    give_if_asked(handle, reinterpret_cast<CUlogsCallbackHandle>(callback));
    return cudaSuccess;
  });
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  return driver(Needs::kNothing, [&] { return handle != nullptr ? cudaSuccess : cudaErrorInvalidValue; });
}

cudaError_t cudaGetLastError() { return last_error(true); }
cudaError_t cudaPeekAtLastError() { return last_error(false); }
const char* cudaGetErrorName(cudaError_t error) { return words_for(error).runtime_name; }
const char* cudaGetErrorString(cudaError_t error) { return words_for(error).meaning; }
CUresult cuGetErrorName(CUresult error, const char** name) {
  return give_driver_words(error, &ErrorWords::driver_name, name);
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return give_driver_words(error, &ErrorWords::meaning, text);
}
}
