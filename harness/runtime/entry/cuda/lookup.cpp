// Finding driver calls by name, and stopping at libraries that talk to the driver in private.
#include <dlfcn.h>

#include <algorithm>

#include "runtime/entry/cuda/modules.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

struct ExportedCall {
  const char* name;
  void* plain;
  void* per_thread;
};

}  // namespace

extern "C" const ExportedCall __start_rankle_calls[];  // From calls.S.
extern "C" const ExportedCall __stop_rankle_calls[];

namespace {

// The forms that came in CUDA 11 or later, as cudaTypedefs.h dates them. All other `_v2` forms are older.
struct Revision {
  std::string_view name;
  int since;
};
constexpr Revision kRevisions[] = {{"cuCtxCreate_v3", 11040},
                                   {"cuCtxCreate_v4", 12050},
                                   {"cuCtxGetDevice_v2", 13000},
                                   {"cuCtxSynchronize_v2", 13000},
                                   {"cuGetProcAddress_v2", 12000},
                                   {"cuGraphAddDependencies_v2", 12030},
                                   {"cuGraphExecUpdate_v2", 12000},
                                   {"cuGraphGetEdges_v2", 12030},
                                   {"cuGraphNodeGetDependencies_v2", 12030},
                                   {"cuGraphNodeGetDependentNodes_v2", 12030},
                                   {"cuGraphRemoveDependencies_v2", 12030},
                                   {"cuMemAdvise_v2", 12020},
                                   {"cuMemPrefetchAsync_v2", 12020},
                                   {"cuStreamGetCaptureInfo_v2", 11030},
                                   {"cuStreamGetCaptureInfo_v3", 12030},
                                   {"cuStreamGetCtx_v2", 12050},
                                   {"cuStreamUpdateCaptureDependencies_v2", 12030}};

const ExportedCall* find_call(std::string_view name, int version) {
  for (const char* suffix : {"_v4", "_v3", "_v2", ""}) {
    const std::string full = text(name, suffix);
    const auto is_too_new = [&](const Revision& revision) { return revision.name == full && revision.since > version; };
    if (std::any_of(std::begin(kRevisions), std::end(kRevisions), is_too_new)) continue;
    for (const ExportedCall* call = __start_rankle_calls; call != __stop_rankle_calls; ++call) {
      if (call->name == full) return call;
    }
  }
  return nullptr;
}

// `status` is 0 for success and 1 for an unknown name, in both APIs.
cudaError_t look_up(const char* name, void** function, int version, uint64_t flags, void* status) {
  if (name == nullptr || function == nullptr) return cudaErrorInvalidValue;
  const ExportedCall* call = find_call(name, version);
  const bool per_thread = flags == cudaEnablePerThreadDefaultStream || (flags == 0 && thread().per_thread_default);
  *function = call == nullptr ? nullptr : per_thread ? call->per_thread : call->plain;
  give_if_asked(static_cast<int*>(status), call == nullptr ? 1 : 0);
  return call != nullptr || status != nullptr ? cudaSuccess : cudaErrorSymbolNotFound;
}

}  // namespace

extern "C" {

cudaError_t rankleGetProcAddress(const char* name, void** function, int version, uint64_t flags, void* status) {
  return api(Needs::kNothing, [&] { return look_up(name, function, version, flags, status); });
}

cudaError_t rankleGetProcAddress11(const char* name, void** function, int version, uint64_t flags) {
  return api(Needs::kNothing, [&] { return look_up(name, function, version, flags, nullptr); });
}

cudaError_t rankleGetDriverEntryPoint11(const char* name, void** function, uint64_t flags) {
  return api(Needs::kDevices, [&] { return look_up(name, function, 11080, flags, nullptr); });
}

cudaError_t rankleGetDriverEntryPoint12(const char* name, void** function, uint64_t flags, void* status) {
  return api(Needs::kDevices, [&] { return look_up(name, function, 12000, flags, status); });
}

cudaError_t rankleGetDriverEntryPoint13(const char* name, void** function, uint64_t flags, void* status) {
  return api(Needs::kDevices, [&] { return look_up(name, function, 13000, flags, status); });
}

cudaError_t rankleGetDriverEntryPointByVersion(const char* name, void** function, unsigned version, uint64_t flags,
                                               void* status) {
  return api(Needs::kDevices, [&] { return look_up(name, function, static_cast<int>(version), flags, status); });
}

// The undocumented tables through which NVIDIA's own runtime talks to the driver.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  return driver(Needs::kNothing, [&] {
    Dl_info caller{};
    dladdr(reinterpret_cast<void*>(thread().origin.site), &caller);
    std::string_view file = caller.dli_fname != nullptr ? caller.dli_fname : "the program";
    file.remove_prefix(file.rfind('/') + 1);
    const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
      return std::any_of(names.begin(), names.end(), [&](std::string_view name) { return file.starts_with(name); });
    };
    // The compilers only look for the driver's cache, and work without it.
    give_if_asked(table, nullptr);
    if (is_one_of({"libnvrtc", "libnvJitLink", "libnvvm"})) return cudaErrorNotSupported;
    if (is_one_of({"libcublas", "libcudnn", "libcufft", "libcurand", "libcusolver", "libcusparse", "libcupti",
                   "libcudart", "libnccl"})) {
      platform::lose_control(text(file, " is not modelled by the virtual GPUs: it calls cuGetExportTable"));
    }
    stop_at_static_runtime(thread().origin.site);
  });
}
}
