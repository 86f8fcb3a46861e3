// The forms and plans that rules.cpp gives to operators.
#pragma once

#include "rules.h"

namespace rankle::pytorch::forms {

// attention.cpp
Stack flash_attention(const FormInput& in);
Stack flash_attention_backward(const FormInput& in);
Stack efficient_attention(const FormInput& in);
Stack efficient_attention_backward(const FormInput& in);
Stack cudnn_attention(const FormInput& in);
Stack cudnn_attention_backward(const FormInput& in);

// batch_norm.cpp
Stack batch_norm(const FormInput& in);
Stack batch_norm_stats(const FormInput& in);
Stack batch_norm_elemt(const FormInput& in);
Stack batch_norm_gather_stats(const FormInput& in);
Stack batch_norm_backward_reduce(const FormInput& in);
Stack batch_norm_backward_elemt(const FormInput& in);

// recurrent.cpp
Stack lstm_cell(const FormInput& in);
Stack lstm_cell_backward(const FormInput& in);
Stack gru_cell(const FormInput& in);
Stack gru_cell_backward(const FormInput& in);

// forms.cpp
Stack dropout(const FormInput& in);
Stack masked_scale(const FormInput& in);
Stack softmax(const FormInput& in);
Stack log_sigmoid_backward(const FormInput& in);
Stack rms_norm_backward(const FormInput& in);
Stack embedding_bag(const FormInput& in);
Stack matrix_product(const FormInput& in);

// 1 with probability `keep`, and otherwise 0.
Tensor keep_mask(const Tensor& like, double keep, const at::Generator& generator);

}  // namespace rankle::pytorch::forms

namespace rankle::pytorch::cudnn {

// cuDNN needs a real driver. From now on, PyTorch does not see it inside an operator, and takes its own kernels.
void hide_inside_operators();

Stack plan_convolution(const Arguments& in, c10::function_ref<Stack()> original);
Stack plan_attention(const Arguments& in, c10::function_ref<Stack()> original);
Stack plan_attention_backward(const Arguments& in, c10::function_ref<Stack()> original);
Stack plan_flatten_weight(const Arguments& in, c10::function_ref<Stack()> original);
Stack plan_refusal(const Arguments& in, c10::function_ref<Stack()> original);

}  // namespace rankle::pytorch::cudnn
