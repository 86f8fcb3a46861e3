// One of two files that are compiled separately (-rdc), with the kernels that launch from the device.
#include <cuda.h>

#include "gpu/gpu_test.h"
#include "kernels/separate.h"

namespace {

__device__ int own = 3;
__device__ __noinline__ int helper() { return own; }

__global__ void use_other_file(int* result) { *result = twice(total) + helper() + shared_helper(); }

__global__ void append(int* digits, int digit, int depth) {
  if (depth > 0) append<<<1, 1, 0, cudaStreamTailLaunch>>>(digits, 9, 0);
  if (depth > 0) append<<<1, 1>>>(digits, digit + 1, depth - 1);
  atomicExch(digits, 10 * *digits + digit);
}

__global__ void raise_flag(volatile int* flag) { *flag = 1; }
__global__ void await_child(int* flag) {
  raise_flag<<<1, 1, 0, cudaStreamFireAndForget>>>(flag);
  while (*static_cast<volatile int*>(flag) == 0) {
  }
}

constexpr const char* kCaller = R"(.version 7.0
.target sm_70
.address_size 64
.extern .func (.param .b32 out) answer();
.func (.param .b32 out) own() { st.param.b32 [out], 1; ret; }
.visible .entry ask(.param .u64 to) {
  .reg .b64 %to; .reg .b32 %a, %b; .param .b32 out;
  call (out), answer, (); ld.param.b32 %a, [out]; call (out), own, (); ld.param.b32 %b, [out];
  add.s32 %a, %a, %b; ld.param.u64 %to, [to]; st.global.u32 [%to], %a; ret;
})";
constexpr const char* kCallee = R"(.version 7.0
.target sm_70
.address_size 64
.func (.param .b32 out) own() { st.param.b32 [out], 41; ret; }
.visible .func (.param .b32 result) answer() {
  .reg .b32 %a; .param .b32 out; call (out), own, (); ld.param.b32 %a, [out]; st.param.b32 [result], %a; ret;
})";

int* zeroed() { return reinterpret_cast<int*>(on_device()); }

}  // namespace

BEHAVIOUR(links_across_files) {
  int* result = zeroed();
  const int fifty = 50;
  OK(cudaMemcpyToSymbol(total, &fifty, sizeof fifty));
  use_other_file<<<1, 1>>>(result);
  CHECK(value_at(result, nullptr) == 2 * 50 + 3 + 1000);
}

BEHAVIOUR(launches_from_the_device) {
  int* data = zeroed();
  append<<<1, 1>>>(data, 1, 2);
  await_child<<<1, 1>>>(data + 1);
  CHECK(value_at(data, nullptr) == 12399);
}

BEHAVIOUR(links_through_the_driver) {
  int* result = zeroed();
  CUlinkState link = nullptr;
  OK(cuLinkCreate(0, nullptr, nullptr, &link));
  for (const char* text : {kCaller, kCallee}) {
    OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, const_cast<char*>(text), std::strlen(text), "", 0, nullptr, nullptr));
  }
  void* image = nullptr;
  CUmodule module = nullptr;
  CUfunction ask = nullptr;
  void* arguments[] = {&result};
  OK(cuLinkComplete(link, &image, nullptr));
  OK(cuModuleLoadData(&module, image), cuLinkDestroy(link));
  OK(cuModuleGetFunction(&ask, module, "ask"));
  OK(cuLaunchKernel(ask, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  CHECK(value_at(result, nullptr) == 42);
}
