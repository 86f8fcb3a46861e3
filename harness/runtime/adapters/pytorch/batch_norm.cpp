// Batch norm, and the pieces of it that SyncBatchNorm puts collectives between.
#include <ATen/ops/full.h>

#include "forms.h"

namespace rankle::pytorch::forms {
namespace {

// One row for each channel.
Tensor by_channel(const Tensor& tensor) { return tensor.transpose(0, 1).reshape({tensor.size(1), -1}); }

// A value for each channel, shaped to broadcast over `input`.
Tensor spread(const Tensor& values, const Tensor& input) {
  std::vector<int64_t> shape(input.dim() - 1, 1);
  shape[0] = -1;
  return values.reshape(shape);
}

Tensor weighted_invstd(const FormInput& in) {
  const Tensor weight = in.tensor("weight");
  return weight.defined() ? in.tensor("invstd").mul(weight) : in.tensor("invstd");
}

}  // namespace

// In evaluation CUDA's returns the statistics that it used, and the CPU's nothing.
Stack batch_norm(const FormInput& in) {
  Stack results = in.run_on_cpu();
  if (in["training"].toBool()) return results;
  return {results[0], in.tensor("running_mean"), in.tensor("running_var").add(in["eps"].toDouble()).rsqrt_()};
}

Stack batch_norm_stats(const FormInput& in) {
  const Tensor rows = by_channel(in.tensor("input")), mean = rows.mean(1);
  return {mean, rows.sub(mean.unsqueeze(1)).square_().mean(1).add_(in["eps"].toDouble()).rsqrt_()};
}

Stack batch_norm_elemt(const FormInput& in) {
  const Tensor input = in.tensor("input"), bias = in.tensor("bias");
  const Tensor scaled = input.sub(spread(in.tensor("mean"), input)).mul_(spread(weighted_invstd(in), input));
  return {bias.defined() ? scaled.add_(spread(bias, input)) : scaled};
}

// `mean` and `invstd` have a row for each rank.
Stack batch_norm_gather_stats(const FormInput& in) {
  const Tensor means = in.tensor("mean");
  const double eps = in["eps"].toDouble(), momentum = in["momentum"].toDouble();
  const Tensor given = in["count"].isInt() ? at::full({means.size(0)}, in["count"].toInt()) : in.tensor("counts");
  const Tensor counts = given.to(means.scalar_type()).reshape({-1, 1}), total = counts.sum();
  const Tensor mean = means.mul(counts).sum(0).div_(total);
  const Tensor variances = in.tensor("invstd").pow(-2).sub_(eps).masked_fill_(counts.eq(0), 0);
  const Tensor squares = variances.add_(means.sub(mean).square_()).mul_(counts).sum(0);
  const auto update = [&](const Tensor& running, const Tensor& value) {
    if (running.defined()) running.mul_(1 - momentum).add_(value, momentum);
  };
  update(in.tensor("running_mean"), mean);
  update(in.tensor("running_var"), squares.div(total.sub(1)));
  return {mean, squares.div(total).add_(eps).rsqrt_()};
}

Stack batch_norm_backward_reduce(const FormInput& in) {
  const Tensor grad = by_channel(in.tensor("grad_out")), sum = grad.sum(1);
  const Tensor centred_sum = by_channel(in.tensor("input")).sub(in.tensor("mean").unsqueeze(1)).mul_(grad).sum(1);
  return {sum, centred_sum, centred_sum.mul(in.tensor("invstd")), sum};
}

Stack batch_norm_backward_elemt(const FormInput& in) {
  const Tensor input = in.tensor("input"), total = in.tensor("count").sum();
  const Tensor slope = in.tensor("invstd").square().mul(in.tensor("sum_dy_xmu")).div_(total);
  return {in.tensor("grad_out")
              .sub(spread(in.tensor("sum_dy").div(total), input))
              .sub_(input.sub(spread(in.tensor("mean"), input)).mul_(spread(slope, input)))
              .mul_(spread(weighted_invstd(in), input))};
}

}  // namespace rankle::pytorch::forms
