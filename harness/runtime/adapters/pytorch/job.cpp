#include "job.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones_like.h>
#include <ATen/record_function.h>

// From the OpenMP runtime and the MKL that PyTorch brings, if it does.
extern "C" {
[[gnu::weak]] int omp_get_max_threads();
[[gnu::weak]] void omp_set_num_threads(int);
[[gnu::weak]] int MKL_Set_Num_Threads_Local(int);
}

namespace rankle::pytorch {
namespace {

// While one exists, CPU operators run on this thread alone, unseen by the schedule and by the program's autograd,
// modes, profiler and warnings.
class Computing : c10::WarningHandler {
 public:
  Computing() {
    rankleBeginComputing();
    at::internal::lazy_init_num_threads();  // Or the first parallel loop would undo the following.
    if (omp_set_num_threads != nullptr) omp_threads_ = omp_get_max_threads(), omp_set_num_threads(1);
    if (MKL_Set_Num_Threads_Local != nullptr) mkl_threads_ = MKL_Set_Num_Threads_Local(1);
  }
  ~Computing() override {
    if (MKL_Set_Num_Threads_Local != nullptr) MKL_Set_Num_Threads_Local(mkl_threads_);
    if (omp_set_num_threads != nullptr) omp_set_num_threads(omp_threads_);
    rankleEndComputing();
  }

 private:
  void process(const c10::Warning&) override {}

  c10::impl::ForceDispatchKeyGuard keys_{
      c10::default_included_set, c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView};
  at::DisableRecordFunctionGuard unrecorded_;
  c10::WarningUtils::WarningHandlerGuard silent_{this};
  int omp_threads_ = 1;
  int mkl_threads_ = 0;
};

// A kernel gets the values of CPU tensors with its launch.
Tensor snapshot(const Tensor& tensor) {
  if (tensor.is_cuda()) return view_of(tensor);
  const Computing computing;
  Tensor copy = view_of(tensor).clone();
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) copy.unsafeGetTensorImpl()->set_wrapped_number(true);
  return copy;
}

bool is_narrow(const Tensor& tensor) { return widened(tensor.scalar_type()) != tensor.scalar_type(); }

bool names_a_type(const c10::Argument& argument) {
  c10::TypePtr type = argument.real_type();
  if (type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
  return type->kind() == c10::TypeKind::ScalarTypeType;
}

std::string first_line(const std::exception& error) {
  const auto* own = dynamic_cast<const c10::Error*>(&error);
  const std::string_view text = own != nullptr ? own->what_without_backtrace() : error.what();
  return std::string(text.substr(0, text.find('\n')));
}

// CPU kernels refuse a type before they write anything.
bool refuses_type(const std::exception& error) {
  const std::string line = first_line(error);
  for (const char* words : {"not implemented for", "Half", "BFloat16"}) {
    if (line.find(words) != line.npos) return true;
  }
  return false;
}

// Gives float32 results the narrow type of the first argument that has one.
void narrow_results(const Stack& inputs, OperatorJob::Outcome& outcome) {
  std::optional<at::ScalarType> real;
  for (const IValue& input : inputs) {
    for_each_tensor(input, [&](const Tensor& tensor) {
      if (!real && is_narrow(tensor)) real = c10::toRealValueType(tensor.scalar_type());
    });
  }
  if (!real) return;
  for (IValue& result : outcome.results) {
    result = map_tensors(result, [&](const Tensor& tensor) {
      if (tensor.scalar_type() == at::kComplexFloat && real == at::kHalf) return tensor.to(at::kComplexHalf);
      return tensor.scalar_type() == at::kFloat ? tensor.to(*real) : tensor;
    });
  }
}

void store_all(const IValue& views, const IValue& values) {
  if (views.isTensor()) {
    if (is_device_view(views.toTensor()) && !values.isNone()) store(views.toTensor(), values.toTensor());
  } else if (views.isList()) {
    const auto to = views.toListRef(), from = values.toListRef();
    TORCH_CHECK(to.size() == from.size(), "it gives ", from.size(), " results where the GPU gives ", to.size());
    for (size_t i = 0; i < to.size(); ++i) store_all(to[i], from[i]);
  }
}

}  // namespace

OperatorJob::OperatorJob(const c10::OperatorHandle& op, const Rule& rule, const Stack& arguments,
                         at::PhiloxCudaState random)
    : op_(op), rule_(rule), random_(random) {
  for (const IValue& argument : arguments) {
    inputs_.push_back(argument.isGenerator() ? IValue() : map_tensors(argument, snapshot));
  }
  for (const c10::Argument& argument : op.schema().arguments()) usages_.push_back(usage_of({op_, inputs_}, argument));
}

void OperatorJob::aim(const Stack& arguments, const Stack& results) {
  aimed_ = true;
  std::vector<const void*> given;
  for (size_t i = 0; i < arguments.size(); ++i) {
    targets_.push_back(usages_[i] == Usage::kWritten ? map_tensors(arguments[i], view_of) : IValue());
    if (op_.schema().arguments()[i].is_out()) continue;
    for_each_tensor(arguments[i], [&](const Tensor& tensor) { given.push_back(tensor.storage().data()); });
  }
  // A result on the CPU is complete, and one that is part of an argument needs no writing.
  for (const IValue& result : results) {
    outputs_.push_back(map_tensors(result, [&](const Tensor& tensor) {
      const bool is_new = tensor.is_cuda() && std::count(given.begin(), given.end(), tensor.storage().data()) == 0;
      return is_new || op_.schema().arguments().back().is_out() ? view_of(tensor) : Tensor();
    }));
  }
}

// In a graph, the seed and the offset are read from the device at each launch.
Philox OperatorJob::read_random(Turn* turn) const {
  if (!random_.captured_) return {random_.seed_.val, random_.offset_.val};
  for (const int64_t* word : {random_.seed_.ptr, random_.offset_.ptr}) {
    rankleTouch(turn, reinterpret_cast<uint64_t>(word), reinterpret_cast<uint64_t>(word + 1), Touch::kRead);
  }
  return {static_cast<uint64_t>(*random_.seed_.ptr),
          static_cast<uint64_t>(*random_.offset_.ptr + random_.offset_intragraph_)};
}

void OperatorJob::touch_arguments(Turn* turn) {
  const auto& declared = op_.schema().arguments();
  const IValue* selected = rule_.selection != nullptr ? Arguments{op_, inputs_}.find(rule_.selected) : nullptr;
  // The selected argument comes last, when the indices are known to be there.
  for (const bool is_selected : {false, true}) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if ((&inputs_[i] == selected) != is_selected || usages_[i] == Usage::kUnread) continue;
      const bool writes = usages_[i] == Usage::kWritten && aimed_;
      if (declared[i].is_out() && !writes) continue;
      const Touch how = !writes ? Touch::kRead : (rule_.flags & Rule::kAtomic) != 0 ? Touch::kAtomic : Touch::kWrite;
      for_each_tensor(writes ? targets_[i] : inputs_[i], [&](const Tensor& view) {
        if (!is_selected) return touch(turn, view, how);
        touch_selected(turn, view, how, [&](const Tensor& from) { return rule_.selection({op_, inputs_}, from); });
      });
    }
  }
}

// Such as a layer norm of bfloat16 with statistics in float32. CPU kernels take few of the mixtures that CUDA's do.
bool OperatorJob::mixes_precisions() const {
  bool narrow = false, wide = false;
  for (const Stack* values : {&inputs_, &outputs_}) {
    for (const IValue& value : *values) {
      for_each_tensor(value, [&](const Tensor& tensor) {
        narrow |= is_narrow(tensor);
        wide |= tensor.scalar_type() == at::kFloat && is_device_view(tensor);
      });
    }
  }
  return narrow && wide;
}

OperatorJob::Outcome OperatorJob::compute(const Stack& inputs, Philox random) const {
  const bool copies = op_.schema().name() == "aten::copy_";
  const bool wide = !copies && (rule_.form != nullptr || (rule_.flags & Rule::kWide) != 0 || mixes_precisions());
  try {
    return compute(inputs, random, wide);
  } catch (const std::exception& error) {
    if (wide || !refuses_type(error)) throw;
  }
  return compute(inputs, random, true);
}

OperatorJob::Outcome OperatorJob::compute(const Stack& inputs, Philox random, bool wide) const {
  Outcome outcome;
  const auto& declared = op_.schema().arguments();
  for (size_t i = 0; i < inputs.size(); ++i) {
    IValue value = map_tensors(inputs[i], [&](const Tensor& tensor) {
      const at::ScalarType type = wide ? widened(tensor.scalar_type()) : tensor.scalar_type();
      // The operator may resize what it writes, or lay it out anew.
      if (declared[i].is_out() && !tensor.is_nested()) return at::empty(tensor.sizes(), type);
      const bool grows = aimed_ && targets_[i].isTensor() && !same_elements(targets_[i].toTensor(), tensor);
      if (grows || type != tensor.scalar_type()) return tensor.to(type, false, true);
      return is_device_view(tensor) ? view_of(tensor) : tensor;
    });
    if (declared[i].name() == "generator") value = random.generator();
    if (value.isDevice()) value = at::Device(at::kCPU);
    if (wide && value.isInt() && names_a_type(declared[i])) value = widened(value.toScalarType());
    outcome.arguments.push_back(std::move(value));
  }
  const FormInput input{{op_, outcome.arguments}, outputs_, random};
  outcome.results = rule_.form != nullptr ? rule_.form(input) : input.run_on_cpu();
  if (wide && !aimed_) narrow_results(inputs, outcome);
  return outcome;
}

OperatorJob::Outcome OperatorJob::try_out() const {
  const Computing computing;
  Stack made_up;
  for (const IValue& input : inputs_) {
    made_up.push_back(map_tensors(
        input, [](const Tensor& tensor) { return is_device_view(tensor) ? at::ones_like(tensor) : tensor; }));
  }
  try {
    return compute(made_up, {});
  } catch (const std::exception&) {
    return {{}, {}, std::current_exception()};
  }
}

void OperatorJob::deliver(const Outcome& outcome) const {
  const auto& declared = op_.schema().arguments();
  for (size_t i = 0; i < targets_.size(); ++i) {
    if (!declared[i].is_out() || outputs_.empty()) store_all(targets_[i], outcome.arguments[i]);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) store_all(outputs_[i], outcome.results.at(i));
}

void OperatorJob::fail(Turn* turn, const std::exception& error) const {
  const bool asserts = (rule_.flags & Rule::kAsserts) != 0 && !refuses_type(error);
  if (asserts) return rankleFailAssertion(turn, first_line(error).c_str());
  rankleCannotRun(turn, ("on the CPU, " + first_line(error)).c_str());
}

void OperatorJob::run(Turn* turn) noexcept {
  const Computing computing;
  try {
    const Philox random = read_random(turn);
    touch_arguments(turn);
    for (const IValue& output : outputs_) {
      for_each_tensor(output, [&](const Tensor& view) { touch(turn, view, Touch::kWrite); });
    }
    if (!aimed_) {
      *shared_ = compute(inputs_, random);
    } else {
      deliver(shared_ != nullptr ? *shared_ : compute(inputs_, random));
    }
  } catch (const std::exception& error) {
    if (aimed_ || refuses_type(error)) fail(turn, error);
    if (!aimed_) shared_->error = std::current_exception();
  }
}

}  // namespace rankle::pytorch
