// Operators that the CPU lacks, or whose results for the backward pass differ there.
#include "forms.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>

namespace rankle::pytorch::forms {

Tensor keep_mask(const Tensor& like, double keep, const at::Generator& generator) {
  return at::empty(like.sizes(), like.options()).bernoulli_(keep, generator);
}

// native_dropout takes the probability to drop, and _fused_dropout that to keep.
Stack dropout(const FormInput& in) {
  const bool is_native = in.find("input") != nullptr;
  const Tensor input = in.tensor(is_native ? "input" : "self");
  const bool trains = !in["train"].isBool() || in["train"].toBool();
  const double keep = !trains ? 1 : is_native ? 1 - in["p"].toDouble() : in["p"].toDouble();
  const Tensor mask = keep_mask(input, keep, in.random.generator());
  return {input.mul(mask).mul_(keep == 0 ? 0 : 1 / keep), mask};
}

Stack masked_scale(const FormInput& in) {
  return {in.tensor("self").mul(in.tensor("mask")).mul_(in["scale"].toDouble())};
}

Stack softmax(const FormInput& in) {
  *in.find("half_to_float") = false;
  return in.run_on_cpu();
}

// The CPU's needs a buffer that CUDA's forward pass leaves empty.
Stack log_sigmoid_backward(const FormInput& in) {
  return {in.tensor("self").neg().sigmoid_().mul_(in.tensor("grad_output"))};
}

Stack rms_norm_backward(const FormInput& in) {
  const Tensor input = in.tensor("input"), weight = in.tensor("weight");
  const int64_t width = c10::multiply_integers(in["normalized_shape"].toIntVector());
  const Tensor scale = in.tensor("rstd").reshape({-1, 1}), grad = in.tensor("grad_out").reshape({-1, width});
  const Tensor normal = input.reshape({-1, width}).mul(scale);
  const Tensor weighted = weight.defined() ? grad.mul(weight.reshape({width})) : grad;
  const Tensor grad_input = weighted.sub(normal.mul(weighted.mul(normal).mean(1, true))).mul_(scale);
  return {grad_input.view(input.sizes()), weight.defined() ? grad.mul(normal).sum(0).view(weight.sizes()) : Tensor()};
}

// CUDA's always says which bag each index is in, and how full each bag is.
Stack embedding_bag(const FormInput& in) {
  Stack results = in.run_on_cpu();
  const Tensor indices = in.tensor("indices"), offsets = in.tensor("offsets").to(indices.scalar_type()).contiguous();
  const Tensor bags = at::searchsorted(offsets, at::arange(indices.numel(), offsets.options()), false, true).sub_(1);
  results[1] = bags;
  results[2] = at::zeros(offsets.sizes(), at::kLong)
                   .index_add_(0, bags, indices.ne(in["padding_idx"].toInt()).to(at::kLong))
                   .narrow(0, 0, in.planned(2).numel());
  return results;
}

// Only CUDA has the overloads with an `out_dtype`.
Stack matrix_product(const FormInput& in) {
  if (in.find("out_dtype") == nullptr) return in.run_on_cpu();
  const Tensor self = in.tensor("self");
  if (in.find("beta") == nullptr) return {self.matmul(in.tensor("mat2"))};
  const at::Scalar beta = in["beta"].toScalar(), alpha = in["alpha"].toScalar();
  if (in.find("mat1") != nullptr) return {self.addmm(in.tensor("mat1"), in.tensor("mat2"), beta, alpha)};
  return {self.baddbmm(in.tensor("batch1"), in.tensor("batch2"), beta, alpha)};
}

}  // namespace rankle::pytorch::forms
