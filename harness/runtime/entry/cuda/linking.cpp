// The driver's linker. What it calls a cubin is the PTX of its inputs, one after another, which loads like any image.
#include "runtime/entry/cuda/modules.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

using Links = Handles<CUlinkState, std::shared_ptr<std::string>>;

// The options tune a compiler that is not there. It has nothing to log, and takes no time.
void answer_options(unsigned count, const CUjit_option* options, void** values) {
  for (unsigned index = 0; index < count; ++index) {
    const bool is_log = options[index] == CU_JIT_INFO_LOG_BUFFER || options[index] == CU_JIT_ERROR_LOG_BUFFER;
    if (is_log && values[index] != nullptr) *static_cast<char*>(values[index]) = '\0';
    if (options[index] == CU_JIT_WALL_TIME) values[index] = nullptr;
  }
}

cudaError_t add_to_link(CUlinkState state, CUjitInputType type, const void* image, size_t size) {
  const auto linked = Links::find(state);
  if (linked == nullptr) return cudaErrorInvalidResourceHandle;
  if (image == nullptr) return cudaErrorInvalidValue;
  if (type != CU_JIT_INPUT_PTX && type != CU_JIT_INPUT_CUBIN && type != CU_JIT_INPUT_FATBINARY) {
    not_modelled("with an object, a library or NVVM");
  }
  const std::optional<std::string> ptx = rankle::ptx::extract_ptx(image, size);
  if (!ptx) return cudaErrorInvalidKernelImage;
  if (ptx->empty()) not_modelled("with machine code that has no PTX");
  linked->append(*ptx).append("\n");
  return cudaSuccess;
}

}  // namespace

extern "C" {

CUresult cuLinkCreate(unsigned count, CUjit_option* options, void** values, CUlinkState* state) {
  return driver(Needs::kContext, [&] {
    if (state == nullptr || (count > 0 && (options == nullptr || values == nullptr))) return cudaErrorInvalidValue;
    answer_options(count, options, values);
    return give(state, Links::add(std::make_shared<std::string>()));
  });
}

CUresult cuLinkAddData(CUlinkState state, CUjitInputType type, void* image, size_t size, const char*, unsigned,
                       CUjit_option*, void**) {
  return driver([&] { return add_to_link(state, type, image, size); });
}

CUresult cuLinkAddFile(CUlinkState state, CUjitInputType type, const char* path, unsigned, CUjit_option*, void**) {
  return driver([&] {
    std::string image;
    RANKLE_TRY(read_image_file(path, image));
    return add_to_link(state, type, image.data(), image.size());
  });
}

CUresult cuLinkComplete(CUlinkState state, void** image, size_t* size) {
  return driver([&] {
    const auto linked = Links::find(state);
    if (linked == nullptr) return cudaErrorInvalidResourceHandle;
    if (!rankle::ptx::Module(linked->c_str()).error().empty()) return cudaErrorInvalidPtx;
    give_if_asked(size, linked->size() + 1);
    return give(image, linked->data());
  });
}

CUresult cuLinkDestroy(CUlinkState state) {
  return driver([&] { return Links::take(state) != nullptr ? cudaSuccess : cudaErrorInvalidResourceHandle; });
}
}
