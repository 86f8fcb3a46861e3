// Stands in the dispatcher's table where the CUDA kernels stood: below autograd, autocast, subclasses and modes.
//
// An operator's CUDA implementation still runs, as a rehearsal: it checks its arguments, allocates, loads its kernels
// and advances its generator as on hardware. One job is then queued in place of all that it would have launched.
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/ops/empty_strided.h>

#include "forms.h"
#include "job.h"

extern "C" int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream);

namespace rankle::pytorch {
namespace {

using c10::DispatchKey;
using Mode = Call::Mode;

struct Abandoned {};  // No std::exception, so that PyTorch's own handlers let it pass.

class InOperator {
 public:
  explicit InOperator(Call& call) { rankleEnterOperator(&call); }
  ~InOperator() { rankleLeaveOperator(); }
  InOperator(const InOperator&) = delete;
  InOperator& operator=(const InOperator&) = delete;
};

void check(const char* error) { TORCH_CHECK(error == nullptr, "CUDA error: ", error); }

// The one GPU on which the operator works, or none if it moves data between devices or cannot be seen as views.
std::optional<at::Device> sole_device(const c10::FunctionSchema& schema, const Stack& arguments) {
  std::optional<at::Device> device;
  bool sole = true;
  const auto meet = [&](at::Device other) {
    sole &= other.is_cuda() && device.value_or(other) == other;
    device = other;
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    const bool written = alias != nullptr && alias->isWrite();
    if (arguments[i].isDevice()) meet(arguments[i].toDevice());
    for_each_tensor(arguments[i], [&](const Tensor& tensor) {
      sole &= is_viewable(tensor);
      const bool is_source = !written && (schema.name() == "aten::_foreach_copy_" || schema.name() == "aten::copy_");
      if (!tensor.is_cpu() || written || is_source) meet(tensor.device());
    });
  }
  return sole ? device : std::nullopt;
}

void* current_stream(at::Device device) {
  void* stream = nullptr;
  TORCH_CHECK(aoti_torch_get_current_cuda_stream(device.index(), &stream) == 0, "there is no current CUDA stream");
  return stream;
}

at::PhiloxCudaState next_random_state(const Arguments& in, at::Device device) {
  const IValue& given = in["generator"];
  const bool is_own = given.isGenerator() && given.toGenerator().defined() && given.toGenerator().device().is_cuda();
  at::Generator generator = is_own ? given.toGenerator() : at::cuda::detail::getDefaultCUDAGenerator(device.index());
  const std::lock_guard lock(generator.mutex());
  return generator.get<at::CUDAGeneratorImpl>()->philox_cuda_state(0);
}

// Gives the operator results on the device that are laid out as the CPU's are.
Stack allocate_like(const OperatorJob::Outcome& outcome, const Arguments& in, at::Device device) {
  const c10::FunctionSchema& schema = in.op.schema();
  for (size_t i = 0; i < in.values.size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias == nullptr || !alias->isWrite() || !in.values[i].isTensor()) continue;
    const Tensor &target = in.values[i].toTensor(), &model = outcome.arguments[i].toTensor();
    if (target.sizes() != model.sizes()) target.resize_(model.sizes());
  }
  Stack results;
  for (size_t i = 0; i < schema.returns().size(); ++i) {
    const c10::AliasInfo* alias = schema.returns()[i].alias_info();
    const auto& declared = schema.arguments();
    const auto source = std::find_if(declared.begin(), declared.end(), [&](const c10::Argument& argument) {
      return alias != nullptr && argument.alias_info() != nullptr && *argument.alias_info() == *alias;
    });
    if (source != declared.end()) {
      results.push_back(in.values[source - declared.begin()]);
      continue;
    }
    results.push_back(map_tensors(outcome.results[i], [&](const Tensor& model) {
      if (!is_viewable(model) || model.is_nested()) return model.to(device);
      return at::empty_strided(model.sizes(),
                               model.is_non_overlapping_and_dense() ? model.strides() : model.contiguous().strides(),
                               model.options().device(device));
    }));
  }
  return results;
}

bool all_viewable(const Stack& values) {
  bool all = true;
  for (const IValue& value : values) for_each_tensor(value, [&](const Tensor& tensor) { all &= is_viewable(tensor); });
  return all;
}

class Kernel final : public c10::OperatorKernel {
 public:
  Kernel(const c10::OperatorHandle& op, c10::KernelFunction original, bool runs_on_cpu)
      : name_(op.schema().name()),
        rule_(rule_for(name_)),
        original_(std::move(original)),
        runs_on_cpu_(runs_on_cpu),
        is_random_(op.hasTag(at::Tag::nondeterministic_seeded)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    const Call* outer = rankleCurrentOperator();
    const bool is_rehearsed = outer != nullptr && outer->mode == Mode::kRehearsed;
    if (is_rehearsed && rule_.plan == nullptr) return original_.callBoxed(op, keys, stack);
    Call named{name_.c_str()};
    if (!runs_on_cpu_ && !is_rehearsed) {
      const InOperator inside(named);
      return original_.callBoxed(op, keys, stack);
    }
    Stack values = torch::jit::pop(*stack, op.schema().arguments().size());
    const Arguments in{op, values};
    const auto implement = [&] {
      const auto original = [&] {
        Stack copy = values;
        original_.callBoxed(op, keys, &copy);
        return copy;
      };
      return rule_.plan != nullptr ? rule_.plan(in, original) : original();
    };
    Stack results;
    if (is_rehearsed) {
      results = implement();
    } else {
      const InOperator inside(named);
      results = run(in, implement);
    }
    std::move(results.begin(), results.end(), std::back_inserter(*stack));
  }

 private:
  using Implementation = c10::function_ref<Stack()>;

  Stack run(const Arguments& in, Implementation implement) const {
    if (name_ == "aten::copy_") return copy(in, implement);
    const std::optional<at::Device> device = sole_device(in.op.schema(), in.values);
    if (!device || (rule_.flags & Rule::kNoWork) != 0) return implement();

    // Another thread must not draw between our look at the generator and the implementation's.
    const bool draws = is_random_ && !(in["dropout_p"].isDouble() && in["dropout_p"].toDouble() == 0);
    Call call{name_.c_str(), Mode::kRehearsed, draws, nullptr, [] { throw Abandoned(); }};
    std::unique_ptr<OperatorJob> job;
    Stack results;
    if ((rule_.flags & Rule::kWaits) != 0) call.need = Call::Need::kValues;
    try {
      const InOperator inside(call);
      job = std::make_unique<OperatorJob>(in.op, rule_, in.values,
                                          draws ? next_random_state(in, *device) : at::PhiloxCudaState());
      if (call.need == Call::Need::kNothing) results = implement();
    } catch (...) {
      if (call.need == Call::Need::kNothing || job == nullptr) throw;
    }
    if (call.need == Call::Need::kNothing && !call.gave_work && rule_.plan == nullptr) return results;

    void* stream = current_stream(*device);
    if (call.need == Call::Need::kLibrary) {
      const OperatorJob::Outcome trial = job->try_out();
      if (!trial.error) results = allocate_like(trial, in, *device);
      call.need = trial.error ? Call::Need::kValues : Call::Need::kNothing;
    }
    if (call.need == Call::Need::kValues || !all_viewable(results)) {
      results = compute_now(*job, in, *device);
      const auto holds_tensors = [](const IValue& result) { return !tensors_in(result).empty(); };
      const bool delivers = in.op.schema().is_mutable() || std::any_of(results.begin(), results.end(), holds_tensors);
      if (!delivers || !all_viewable(results)) return results;
    }
    job->aim(in.values, results);
    check(rankleQueueJob(name_.c_str(), stream, job.release()));
    return results;
  }

  // Waits for the stream, as the CUDA implementation does. It leaves `job` to deliver the results.
  Stack compute_now(OperatorJob& job, const Arguments& in, at::Device device) const {
    const auto outcome = std::make_shared<OperatorJob::Outcome>();
    job.share(outcome);
    check(rankleQueueJob(name_.c_str(), current_stream(device), new OperatorJob(job)));
    check(rankleAwaitStream(current_stream(device)));
    if (outcome->error) std::rethrow_exception(outcome->error);
    return allocate_like(*outcome, in, device);
  }

  // Its copies, events and waits are what a program must get right, so they stay. Only its kernel is replaced.
  Stack copy(const Arguments& in, Implementation implement) const {
    const Tensor to = in.tensor("self"), from = in.tensor("src");
    if (!to.is_cuda() || !from.is_cuda() || !all_viewable(in.values)) return implement();
    auto job = std::make_unique<OperatorJob>(in.op, rule_, in.values, at::PhiloxCudaState());
    job->aim(in.values, {});
    struct Owner : Call {
      ~Owner() {
        if (job != nullptr) job->release();
      }
    } call{{name_.c_str(), Mode::kReplaced, false, job.release()}};
    const InOperator inside(call);
    return implement();
  }

  const std::string name_;
  const Rule& rule_;
  const c10::KernelFunction original_;
  const bool runs_on_cpu_;
  const bool is_random_;
};

// The table is written directly, which needs -fno-access-control. Registering would print a warning, and would
// change which kernels autograd and composite operators get.
void take_over(const c10::OperatorHandle& op, DispatchKey key, bool runs_on_cpu) {
  c10::impl::OperatorEntry& entry = op.operatorDef_->op;
  c10::KernelFunction& slot = entry.dispatchTable_[c10::getDispatchTableIndexForDispatchKey(key)];
  if (!slot.isValid() || slot.isFallthrough()) return;
  c10::KernelFunction original = slot;
  const auto found = entry.kernels_.find(key);
  if (found != entry.kernels_.end() && found->second.size() > 1) {
    // torch._native routes some calls to kernels in Python, for speed. A user's own override runs as it is.
    if (found->second.front().debug.find("/torch/_native/") != std::string::npos) {
      original = found->second.back().kernel;
    } else {
      runs_on_cpu = false;
    }
  }
  slot = c10::KernelFunction::makeFromBoxedKernel(
      c10::BoxedKernel::makeFromFunctor(std::make_unique<Kernel>(op, std::move(original), runs_on_cpu)));
  // The dispatcher computes the table anew from the registered kernels, and Python's dispatcher calls those itself.
  if (found != entry.kernels_.end()) {
    found->second.front().kernel = slot;
  } else if (runs_on_cpu) {
    entry.kernels_[key].emplace_front(slot, nullptr, "rankle");
  }
}

void adapt(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  const Rule& rule = rule_for(schema.name());
  if ((rule.flags & Rule::kNoCudnn) != 0) {
    for (const DispatchKey key : {DispatchKey::AutogradCUDA, DispatchKey::CUDA}) take_over(op, key, false);
    return;
  }
  const auto has = [&](DispatchKey key) { return op.hasKernelForDispatchKey(key); };
  const bool has_generator = schema.argumentIndexWithName("generator").has_value();
  const bool repeats = has_generator || !op.hasTag(at::Tag::nondeterministic_seeded);
  const bool has_form = rule.form != nullptr || rule.plan != nullptr;
  const bool may_run = (rule.flags & Rule::kPlain) == 0 && (repeats || has_form);
  if (has(DispatchKey::CUDA) || ((rule.flags & Rule::kWhole) != 0 && !has(DispatchKey::CompositeImplicitAutograd))) {
    take_over(op, DispatchKey::CUDA, may_run && (has_form || op.hasComputedKernelForDispatchKey(DispatchKey::CPU)));
  } else if (has(DispatchKey::CompositeExplicitAutograd)) {
    take_over(op, DispatchKey::CUDA, schema.name() == "aten::copy_");
  }
  if (has(DispatchKey::NestedTensorCUDA)) {
    take_over(op, DispatchKey::NestedTensorCUDA,
              may_run && has(DispatchKey::NestedTensorCPU) && schema.name() != "aten::copy_");
  }
  for (const DispatchKey key : {DispatchKey::SparseCUDA, DispatchKey::SparseCsrCUDA, DispatchKey::QuantizedCUDA}) {
    if (has(key)) take_over(op, key, false);
  }
}

}  // namespace
}  // namespace rankle::pytorch

[[gnu::visibility("default")]] void rankleAdaptPyTorch() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (op && name.name.rfind("aten::", 0) == 0) rankle::pytorch::adapt(*op);
  }
  rankle::pytorch::cudnn::hide_inside_operators();
}
