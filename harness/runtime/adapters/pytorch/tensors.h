// CPU tensors over the device's bytes, and which bytes they cover.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include "host.h"

namespace rankle::pytorch {

using at::Tensor;
using c10::IValue;
using torch::jit::Stack;

// The defined tensors in a value, which may be a list.
void for_each_tensor(const IValue& value, c10::function_ref<void(const Tensor&)> visit);
IValue map_tensors(const IValue& value, c10::function_ref<Tensor(const Tensor&)> change);
std::vector<Tensor> tensors_in(const IValue& value);

// Whether `view_of` can see it: it is neither sparse nor quantised.
bool is_viewable(const Tensor& tensor);
// A CPU tensor with the same address and layout. It does not keep the memory alive: that the caching allocator reuses
// it too early is one of the bugs to find.
Tensor view_of(const Tensor& tensor);
bool is_device_view(const Tensor& tensor);
bool same_elements(const Tensor& a, const Tensor& b);

// float16, bfloat16 and complex32 become float32 and complex64.
at::ScalarType widened(at::ScalarType type);

// Tensors that are not views of the device's memory touch nothing.
void touch(Turn* turn, const Tensor& view, Touch how);
// Only those elements that `select` picks from a tensor of the same shape.
void touch_selected(Turn* turn, const Tensor& view, Touch how, c10::function_ref<Tensor(const Tensor&)> select);

// Throws if the shapes differ.
void store(const Tensor& view, const Tensor& values);

}  // namespace rankle::pytorch
