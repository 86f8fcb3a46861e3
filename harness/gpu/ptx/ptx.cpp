// The public interface. No exception gets past it, and it shields the kernel from the caller's floating-point mode.
#include "gpu/ptx/ptx.h"

#include <xmmintrin.h>

#include "gpu/ptx/grid.h"
#include "gpu/ptx/program.h"

namespace rankle::ptx {
namespace {

class DefaultFloatMode {
 public:
  DefaultFloatMode() { _mm_setcsr(_MM_MASK_MASK); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
};

std::string refusal(const Kernel& kernel, const std::exception& error) {
  return describe_kernel(kernel.name) + " cannot run: " + error.what();
}

}  // namespace

Module::Module(const void* image, size_t size) noexcept : image_(image), size_(size) {}
Module::Module(Module&&) noexcept = default;
Module& Module::operator=(Module&&) noexcept = default;
Module::~Module() = default;

Program& Module::program() noexcept {
  if (!program_) {
    const DefaultFloatMode mode;
    program_ = std::make_unique<Program>(image_, size_);
  }
  return *program_;
}

const std::string& Module::error() noexcept { return program().error(); }
std::span<const Kernel> Module::kernels() noexcept { return program().kernels(); }
const Kernel* Module::find_kernel(std::string_view name) noexcept { return program().find_kernel(name); }
const Variable* Module::find_variable(std::string_view name) noexcept { return program().find_variable(name); }
uint64_t Module::globals_bytes() noexcept { return program().globals_bytes(); }
void Module::initialize_globals(void* globals) noexcept {
  program().initialize_globals(static_cast<std::byte*>(globals));
}

Resources Module::resources(const Kernel& kernel) noexcept {
  const DefaultFloatMode mode;
  Resources resources{.architecture = program().architecture()};
  try {
    const Executable& code = program().executable(kernel);
    resources.static_shared_bytes = code.static_shared_bytes;
    resources.local_bytes = code.functions.at(code.kernel).local_bytes;
  } catch (const std::exception& error) {
    resources.unsupported = refusal(kernel, error);
  }
  return resources;
}

Execution::Execution(Module& module, const Kernel& kernel, Launch launch) noexcept {
  const DefaultFloatMode mode;
  try {
    Program& program = module.program();
    grid_ = std::make_unique<Grid>(program.executable(kernel), kernel, std::move(launch), program.globals_bytes());
  } catch (const std::exception& error) {
    refusal_ = refusal(kernel, error);
  }
}

Execution::Execution(Execution&&) noexcept = default;
Execution& Execution::operator=(Execution&&) noexcept = default;
Execution::~Execution() = default;

Result Execution::run(uint64_t waited_ns) noexcept {
  const DefaultFloatMode mode;
  if (grid_) {
    try {
      Result result = grid_->run(waited_ns);
      if (result.status != Status::kWaiting && result.status != Status::kSpinning && result.status != Status::kPaused) {
        grid_.reset();
        refusal_ = "the launch has already ended";
      }
      return result;
    } catch (const std::exception& error) {
      grid_.reset();
      refusal_ = std::string("the kernel interpreter failed: ") + error.what();
    }
  }
  return {.status = Status::kUnsupported, .message = refusal_, .duration_ns = duration_ns({}, 1)};
}

std::optional<std::string> extract_ptx(const void* image, size_t size) noexcept {
  try {
    return read_image(image, size).ptx;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace rankle::ptx
