// The fused cells of recurrent layers, which only CUDA has. A workspace holds the gates for the backward pass.
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros_like.h>

#include "forms.h"

namespace rankle::pytorch::forms {
namespace {

Tensor biased(const Tensor& gates, const Tensor& bias) { return bias.defined() ? gates.add(bias) : gates; }
Tensor or_zeros(const Tensor& grad, const Tensor& like) { return grad.defined() ? grad : at::zeros_like(like); }
Tensor complement(const Tensor& x) { return x.neg().add_(1); }

// The derivatives, from the functions' values.
Tensor sigmoid_slope(const Tensor& y) { return complement(y).mul_(y); }
Tensor tanh_slope(const Tensor& y) { return complement(y.square()); }

}  // namespace

Stack lstm_cell(const FormInput& in) {
  const auto sums = biased(in.tensor("input_gates"), in.tensor("input_bias"))
                        .add(biased(in.tensor("hidden_gates"), in.tensor("hidden_bias")))
                        .chunk(4, 1);
  const Tensor input = sums[0].sigmoid(), forget = sums[1].sigmoid(), cell = sums[2].tanh(), output = sums[3].sigmoid();
  const Tensor state = forget.mul(in.tensor("cx")).addcmul_(input, cell);
  return {output.mul(state.tanh()), state, at::cat({input, forget, cell, output}, 1)};
}

Stack lstm_cell_backward(const FormInput& in) {
  const auto gates = in.tensor("workspace").chunk(4, 1);
  const Tensor &input = gates[0], &forget = gates[1], &cell = gates[2], &output = gates[3];
  const Tensor squashed = in.tensor("cy").tanh(), grad_hidden = or_zeros(in.tensor("grad_hy"), squashed);
  const Tensor grad_state =
      grad_hidden.mul(output).mul_(tanh_slope(squashed)).add_(or_zeros(in.tensor("grad_cy"), squashed));
  const Tensor grad_gates = at::cat(
      {grad_state.mul(cell).mul_(sigmoid_slope(input)), grad_state.mul(in.tensor("cx")).mul_(sigmoid_slope(forget)),
       grad_state.mul(input).mul_(tanh_slope(cell)), grad_hidden.mul(squashed).mul_(sigmoid_slope(output))},
      1);
  return {grad_gates, grad_state.mul(forget), grad_gates.sum(0)};
}

Stack gru_cell(const FormInput& in) {
  const auto input = biased(in.tensor("input_gates"), in.tensor("input_bias")).chunk(3, 1);
  const auto hidden = biased(in.tensor("hidden_gates"), in.tensor("hidden_bias")).chunk(3, 1);
  const Tensor reset = input[0].add(hidden[0]).sigmoid_(), update = input[1].add(hidden[1]).sigmoid_();
  const Tensor fresh = input[2].addcmul(reset, hidden[2]).tanh_(), before = in.tensor("hx");
  return {fresh.addcmul(update, before.sub(fresh)), at::cat({reset, update, fresh, before, hidden[2]}, 1)};
}

Stack gru_cell_backward(const FormInput& in) {
  const auto kept = in.tensor("workspace").chunk(5, 1);
  const Tensor &reset = kept[0], &update = kept[1], &fresh = kept[2], &before = kept[3], &hidden = kept[4];
  const Tensor grad = in.tensor("grad_hy");
  const Tensor grad_fresh = grad.mul(complement(update)).mul_(tanh_slope(fresh));
  const Tensor grad_update = grad.mul(before.sub(fresh)).mul_(sigmoid_slope(update));
  const Tensor grad_reset = grad_fresh.mul(hidden).mul_(sigmoid_slope(reset));
  const Tensor grad_input = at::cat({grad_reset, grad_update, grad_fresh}, 1);
  const Tensor grad_hidden = at::cat({grad_reset, grad_update, grad_fresh.mul(reset)}, 1);
  return {grad_input, grad_hidden, grad.mul(update), grad_input.sum(0), grad_hidden.sum(0)};
}

}  // namespace rankle::pytorch::forms
