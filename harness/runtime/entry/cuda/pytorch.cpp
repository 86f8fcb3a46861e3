// Brings the PyTorch adapter into a process that has loaded PyTorch's CUDA library.
#include <dlfcn.h>
#include <link.h>

#include "runtime/core/api.h"
#include "runtime/entry/cuda/entry.h"
#include "runtime/entry/cuda/operators.h"

namespace rankle::cuda {
namespace {

const char* library = nullptr;  // The path of libtorch_cuda, once it is loaded.
bool tried = false;
bool adapted = false;

// Returns why it failed, or nothing.
std::string load_adapter() {
  const runtime::Adapter built = runtime::ask_for_pytorch_adapter(library);
  if (built.path == nullptr) return built.error;
  void* adapter = dlopen(built.path, RTLD_NOW);
  if (adapter == nullptr) return text("rankle's adapter does not fit this PyTorch: ", dlerror());
  reinterpret_cast<decltype(&rankleAdaptPyTorch)>(dlsym(adapter, "rankleAdaptPyTorch"))();
  return "";
}

}  // namespace

void note_image(void* image) {
  dl_find_object found;
  if (library != nullptr || _dl_find_object(image, &found) != 0) return;
  const char* path = found.dlfo_link_map->l_name;
  if (std::string_view(path).ends_with("/libtorch_cuda.so")) library = path;
}

void adapt_pytorch() {
  if (library == nullptr || platform::settings().torch_ptx || std::exchange(tried, true)) return;
  const Origin origin = thread().origin;
  runtime::hide_steps(true);
  const std::string failure = load_adapter();
  runtime::hide_steps(false);
  thread().origin = origin;
  adapted = failure.empty();
  if (adapted) return;
  process().why_operators_need_ptx = failure;
  platform::journal().remark(text("PyTorch's operators ran from their PTX, because ", failure, "."));
}

bool has_pytorch_adapter() { return adapted; }

}  // namespace rankle::cuda
