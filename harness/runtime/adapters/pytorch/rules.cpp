#include "rules.h"

#include <ATen/CPUGeneratorImpl.h>

#include "forms.h"

namespace rankle::pytorch {
namespace {

using Indices = c10::List<std::optional<Tensor>>;

Tensor select_by_indices(const Arguments& in, const Tensor& from) {
  return from.index(in["indices"].toOptionalTensorList());
}

Tensor select_slices(const Arguments& in, const Tensor& from) {
  return from.movedim(in["dim"].toInt(), 0).index(Indices({in.tensor("index")}));
}

Tensor select_rows(const Arguments& in, const Tensor& from) { return from.index(Indices({in.tensor("indices")})); }

Tensor select_by_gather(const Arguments& in, const Tensor& from) {
  return from.gather(in["dim"].toInt(), in.tensor("index").to(at::kLong));
}

Tensor select_by_take(const Arguments& in, const Tensor& from) { return from.take(in.tensor("index")); }

bool is_one_of(std::string_view name, std::string_view names) {
  for (size_t at = names.find(name); at != names.npos; at = names.find(name, at + 1)) {
    const size_t end = at + name.size();
    if ((at == 0 || names[at - 1] == ' ') && (end == names.size() || names[end] == ' ')) return true;
  }
  return false;
}

std::string_view short_name(std::string_view name) { return name.substr(name.rfind(':') + 1); }

struct Row {
  std::string_view names;
  Rule rule;
};

constexpr Row kRows[] = {
    {"_local_scalar_dense _to_copy resize_ set_ _resize_output_", {Rule::kPlain}},
    // PyTorch documents that these synchronise the device with the CPU.
    {"_linalg_svd _linalg_eigh linalg_eig _linalg_eigvals linalg_eigvals linalg_lstsq", {Rule::kWaits}},

    {"addbmm addbmm_ addmm_ baddbmm_ addmv addmv_ dot vdot _addmm_activation _cdist_forward _cdist_backward",
     {Rule::kWide}},
    {"ldexp ldexp_", {Rule::kWhole}},
    {"mm bmm addmm baddbmm", {0, forms::matrix_product}},
    {"_softmax _log_softmax", {0, forms::softmax}},
    {"log_sigmoid_backward", {0, forms::log_sigmoid_backward}},
    {"_fused_rms_norm_backward", {0, forms::rms_norm_backward}},
    {"native_dropout _fused_dropout", {0, forms::dropout}},
    {"_masked_scale", {0, forms::masked_scale}},

    {"convolution _convolution convolution_backward", {Rule::kWhole | Rule::kWide, nullptr, cudnn::plan_convolution}},
    {"_batch_norm_impl_index grid_sampler lstm gru rnn_tanh rnn_relu", {Rule::kNoCudnn}},
    {"_cudnn_rnn_flatten_weight", {Rule::kNoWork, nullptr, cudnn::plan_flatten_weight}},
    {"_use_cudnn_ctc_loss", {Rule::kNoWork, nullptr, cudnn::plan_refusal}},

    {"_flash_attention_forward", {0, forms::flash_attention}},
    {"_flash_attention_backward", {0, forms::flash_attention_backward}},
    {"_efficient_attention_forward", {0, forms::efficient_attention}},
    {"_efficient_attention_backward", {0, forms::efficient_attention_backward}},
    {"_scaled_dot_product_cudnn_attention", {0, forms::cudnn_attention, cudnn::plan_attention}},
    {"_scaled_dot_product_cudnn_attention_backward",
     {0, forms::cudnn_attention_backward, cudnn::plan_attention_backward}},

    {"native_batch_norm _native_batch_norm_legit", {0, forms::batch_norm}},
    {"batch_norm_stats", {0, forms::batch_norm_stats}},
    {"batch_norm_elemt", {0, forms::batch_norm_elemt}},
    {"batch_norm_gather_stats batch_norm_gather_stats_with_counts", {0, forms::batch_norm_gather_stats}},
    {"batch_norm_backward_reduce", {0, forms::batch_norm_backward_reduce}},
    {"batch_norm_backward_elemt", {0, forms::batch_norm_backward_elemt}},

    {"_thnn_fused_lstm_cell", {0, forms::lstm_cell}},
    {"_thnn_fused_lstm_cell_backward_impl", {0, forms::lstm_cell_backward}},
    {"_thnn_fused_gru_cell", {0, forms::gru_cell}},
    {"_thnn_fused_gru_cell_backward", {0, forms::gru_cell_backward}},

    {"index _index_put_impl_", {Rule::kAsserts, nullptr, nullptr, select_by_indices}},
    {"index_select index_copy_ index_fill_ index_reduce_", {Rule::kAsserts, nullptr, nullptr, select_slices}},
    {"index_add_", {Rule::kAsserts | Rule::kAtomic, nullptr, nullptr, select_slices}},
    {"gather scatter_ scatter_reduce_", {Rule::kAsserts, nullptr, nullptr, select_by_gather}},
    {"scatter_add_", {Rule::kAsserts | Rule::kAtomic, nullptr, nullptr, select_by_gather}},
    {"take put_", {Rule::kAsserts, nullptr, nullptr, select_by_take}},
    {"_embedding_bag _embedding_bag_forward_only",
     {Rule::kAsserts, forms::embedding_bag, nullptr, select_rows, "weight"}},
    {"_assert_async index_copy index_add index_reduce scatter scatter_add scatter_reduce masked_scatter_ multinomial "
     "nll_loss_forward nll_loss2d_forward binary_cross_entropy multi_margin_loss repeat_interleave max_unpool2d "
     "max_unpool3d bernoulli_ bernoulli",
     {Rule::kAsserts}},
};

// These take `self` for its shape alone.
constexpr std::string_view kShapeOnly =
    "_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward adaptive_avg_pool3d_backward "
    "adaptive_max_pool2d_backward adaptive_max_pool3d_backward avg_pool2d_backward avg_pool3d_backward "
    "fractional_max_pool2d_backward fractional_max_pool3d_backward max_pool2d_with_indices_backward "
    "max_pool3d_with_indices_backward nll_loss_backward nll_loss2d_backward reflection_pad1d_backward "
    "reflection_pad2d_backward reflection_pad3d_backward replication_pad1d_backward replication_pad2d_backward "
    "replication_pad3d_backward";

}  // namespace

IValue* Arguments::find(std::string_view name) const {
  const auto& declared = op.schema().arguments();
  for (size_t i = 0; i < declared.size(); ++i) {
    if (declared[i].name() == name) return &values[i];
  }
  return nullptr;
}

const IValue& Arguments::operator[](std::string_view name) const {
  static const IValue none;
  const IValue* value = find(name);
  return value != nullptr ? *value : none;
}

Tensor Arguments::tensor(std::string_view name) const {
  const IValue& value = (*this)[name];
  return value.isTensor() ? value.toTensor() : Tensor();
}

// The CPU's generator takes 32 bits of its seed, so the state is mixed as in SplitMix64.
at::Generator Philox::generator() const {
  uint64_t mixed = 0;
  for (const uint64_t part : {seed, offset}) {
    mixed += part + 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    mixed ^= mixed >> 31;
  }
  return at::detail::createCPUGenerator(mixed);
}

Stack FormInput::run_on_cpu() const {
  Stack stack = values;
  op.callBoxed(&stack);
  return stack;
}

const Tensor& FormInput::planned(size_t index) const {
  TORCH_CHECK(index < outputs.size(), "the layout of its results is not known");
  return outputs[index].toTensor();
}

const Rule& rule_for(std::string_view name) {
  static constexpr Rule kNone;
  for (const Row& row : kRows) {
    if (is_one_of(short_name(name), row.names)) return row.rule;
  }
  return kNone;
}

Usage usage_of(const Arguments& in, const c10::Argument& argument) {
  const std::string_view op = short_name(in.op.schema().name());
  const std::string_view name = argument.name();
  if (name == "grads" && op.substr(0, 7) == "_fused_") {  // An optimiser stores them back only if it unscales them.
    return in.tensor("grad_scale").defined() ? Usage::kWritten : Usage::kRead;
  }
  if (name == "running_mean" || name == "running_var") {  // Most schemas do not say that these are updated.
    const IValue& training = in["training"];
    const bool updates = training.isBool() ? training.toBool() : op.find("backward") == op.npos;
    return updates ? Usage::kWritten : Usage::kRead;
  }
  if (name == "noise" && op == "rrelu_with_noise") return in["training"].toBool() ? Usage::kWritten : Usage::kUnread;
  if (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) return Usage::kWritten;
  if (name == "self" && is_one_of(op, kShapeOnly)) return Usage::kUnread;
  if (name == "self" && is_one_of(op, "addmm addmv addbmm baddbmm addr") && in["beta"].toScalar().equal(0)) {
    return Usage::kUnread;
  }
  if (op == "convolution_backward" && (name == "input" || name == "weight")) {  // Each is for the other's gradient.
    return in["output_mask"].toBoolList().get(name == "input" ? 1 : 0) ? Usage::kRead : Usage::kUnread;
  }
  return Usage::kRead;
}

}  // namespace rankle::pytorch
