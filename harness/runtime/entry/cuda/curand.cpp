// cuRAND's generators for the device. Each is one of the real library's generators for the host, which its manual says
// gives the same numbers. They are drawn at the call, and reach device memory in stream order.
#include <dlfcn.h>

#include <cstring>

#include "runtime/core/api.h"
#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int kLaunchFailure = 201;  // CURAND_STATUS_LAUNCH_FAILURE
constexpr uint64_t kBytesPerNanosecond = 100;

struct DeviceGenerators {
  std::unordered_map<void*, cudaStream_t> streams;
};

auto& generator_streams() { return lasting<DeviceGenerators>().streams; }

// RTLD_NEXT does not see a library that was opened with RTLD_LOCAL, as Python's extensions are.
template <class... Arguments>
int call_curand(const char* name, Arguments... arguments) {
  void* library = dlopen("libcurand.so.10", RTLD_LAZY | RTLD_NOLOAD);
  void* function = dlsym(library != nullptr ? library : RTLD_NEXT, name);
  if (function == nullptr)
    rankle::runtime::lose_control("the program calls cuRAND, and rankle cannot find that library");
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class T, class... Parameters>
[[gnu::always_inline]] inline int generate(const char* name, void* generator, T* to, size_t count,
                                           Parameters... parameters) {
  const auto entry = generator_streams().find(generator);
  if (entry == generator_streams().end() || count == 0) return call_curand(name, generator, to, count, parameters...);
  cudaStream_t stream = entry->second;
  std::vector<T> numbers(count);
  RANKLE_TRY(call_curand(name, generator, numbers.data(), count, parameters...));
  const uint64_t bytes = count * sizeof(T);
  const auto queue = [&](Stream& on) {
    return launch_task(
        on,
        computed_task({}, {{address_of(to), address_of(to) + bytes}}, static_cast<Nanos>(bytes / kBytesPerNanosecond),
                      [to, bytes, numbers = std::move(numbers)] { std::memcpy(to, numbers.data(), bytes); }));
  };
  return api([&] { return with_stream(stream, queue); }, name) == cudaSuccess ? 0 : kLaunchFailure;
}

}  // namespace

extern "C" {

int curandCreateGenerator(void** generator, int type) {
  RANKLE_TRY(call_curand("curandCreateGeneratorHost", generator, type));
  generator_streams()[*generator] = nullptr;
  return 0;
}

int curandDestroyGenerator(void* generator) {
  generator_streams().erase(generator);
  return call_curand(__func__, generator);
}

int curandSetStream(void* generator, cudaStream_t stream) {
  const auto entry = generator_streams().find(generator);
  if (entry == generator_streams().end()) return call_curand(__func__, generator, stream);
  entry->second = stream;
  return 0;
}

int curandGenerate(void* generator, uint32_t* to, size_t count) { return generate(__func__, generator, to, count); }
int curandGenerateLongLong(void* generator, uint64_t* to, size_t count) {
  return generate(__func__, generator, to, count);
}
int curandGenerateUniform(void* generator, float* to, size_t count) { return generate(__func__, generator, to, count); }
int curandGenerateUniformDouble(void* generator, double* to, size_t count) {
  return generate(__func__, generator, to, count);
}

int curandGenerateNormal(void* generator, float* to, size_t count, float mean, float deviation) {
  return generate(__func__, generator, to, count, mean, deviation);
}

int curandGenerateNormalDouble(void* generator, double* to, size_t count, double mean, double deviation) {
  return generate(__func__, generator, to, count, mean, deviation);
}

int curandGenerateLogNormal(void* generator, float* to, size_t count, float mean, float deviation) {
  return generate(__func__, generator, to, count, mean, deviation);
}

int curandGenerateLogNormalDouble(void* generator, double* to, size_t count, double mean, double deviation) {
  return generate(__func__, generator, to, count, mean, deviation);
}

int curandGeneratePoisson(void* generator, uint32_t* to, size_t count, double lambda) {
  return generate(__func__, generator, to, count, lambda);
}
}
