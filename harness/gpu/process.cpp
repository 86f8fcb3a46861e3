#include "gpu/process.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "gpu/memory.h"
#include "gpu/shared.h"

namespace rankle::gpu {
namespace {

// CUDA_VISIBLE_DEVICES ends at its first entry that names no device, and is void if it names one twice.
std::vector<int> visible_gpus() {
  const auto count = static_cast<int>(platform::settings().gpus);
  std::vector<int> gpus;
  const char* list = platform::environment("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    for (int gpu = 0; gpu < count; ++gpu) gpus.push_back(gpu);
    return gpus;
  }
  for (char* end = nullptr;; list = end + 1) {
    const long gpu = std::strtol(list, &end, 10);
    if (end == list || gpu < 0 || gpu >= count) break;
    if (std::find(gpus.begin(), gpus.end(), gpu) != gpus.end()) return {};
    gpus.push_back(static_cast<int>(gpu));
    if (*end != ',') break;
  }
  return gpus;
}

Context& add_context(int device, int gpu) {
  Process& self = process();
  const Topic topic = subtopic(self.topic, "context", self.contexts.size());
  self.contexts.push_back(std::make_shared<Context>(Context{.device = device, .gpu = gpu, .topic = topic}));
  if (detailed()) platform::label(topic, text("GPU ", gpu));
  return *self.contexts.back();
}

}  // namespace

bool is_set_to(const char* variable, std::string_view value) {
  const char* found = platform::environment(variable);
  return found != nullptr && found == value;
}

cudaError_t initialize() {
  Process& self = process();
  if (self.owner == kNone) {
    self.owner = platform::process_id();
    self.topic = subtopic(kNoTopic, "process", self.owner);
    self.memory = std::make_shared<Memory>();
    self.eager_loading = is_set_to("CUDA_MODULE_LOADING", "EAGER");
    self.launches_block = is_set_to("CUDA_LAUNCH_BLOCKING", "1");
    for (const int gpu : visible_gpus()) {
      self.primaries.push_back(&add_context(static_cast<int>(self.primaries.size()), gpu));
    }
  }
  if (self.owner != platform::process_id()) return cudaErrorInitializationError;
  return self.primaries.empty() ? cudaErrorNoDevice : cudaSuccess;
}

Context& make_context(int device) { return add_context(device, primary_context(device)->gpu); }

Context* primary_context(int device) {
  const auto& primaries = process().primaries;
  return device >= 0 && static_cast<size_t>(device) < primaries.size() ? primaries[device] : nullptr;
}

Context& current_context() {
  Context*& context = thread().context;
  if (context == nullptr) context = primary_context(0);
  context->active = true;
  return *context;
}

void make_current(Context& context) {
  thread().context = &context;
  context.active = true;
  shared().gpu_users[context.gpu] = platform::self();
}

Origin here() {
  Origin origin = thread().origin;
  if (detailed() && origin.stack == 0) origin.stack = platform::capture_stack();
  return origin;
}

void host_step(Topic topic, Access access) { platform::step(trace::OpKind::kGpuCall, thread().origin, topic, access); }

void add_evidence(std::string_view label, const Origin& origin) {
  world::Journal& journal = platform::journal();
  journal.add(world::Note{
      .kind = world::NoteKind::kEvidence, .actor = origin.actor, .text = journal.intern(label), .stack = origin.stack});
}

std::string describe(const Origin& origin) {
  if (origin.operation != nullptr) return origin.operation;
  if (origin.kernel == nullptr) return origin.call;
  // A name such as "f" is not mangled, but would be read as a type.
  const bool mangled = std::string_view(origin.kernel).starts_with("_Z");
  char* plain = mangled ? abi::__cxa_demangle(origin.kernel, nullptr, nullptr, nullptr) : nullptr;
  constexpr size_t kLongest = 160;
  const std::string_view name = plain != nullptr ? plain : origin.kernel;
  std::string words = text("kernel ", name.substr(0, kLongest), name.size() > kLongest ? "..." : "");
  std::free(plain);
  return words;
}

}  // namespace rankle::gpu
