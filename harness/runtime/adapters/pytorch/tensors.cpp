#include "tensors.h"

#include <ATen/NestedTensorImpl.h>
#include <ATen/ops/arange.h>

namespace rankle::pytorch {
namespace {

char device_mark;  // The context of a view's storage.

const at::native::NestedTensorImpl& nested(const Tensor& tensor) { return *at::native::get_nested_tensor_impl(tensor); }

// A nested tensor keeps its elements in one dense buffer.
Tensor dense_part(const Tensor& tensor) {
  return tensor.is_nested() ? nested(tensor).get_unsafe_storage_as_tensor() : tensor;
}

// Unlike data_ptr(), this does not copy a storage that is copied on write.
uint64_t address_of(const Tensor& tensor) {
  return reinterpret_cast<uint64_t>(tensor.storage().data()) + tensor.storage_offset() * tensor.element_size();
}

using Range = std::pair<uint64_t, uint64_t>;

void extend(std::vector<Range>& ranges, Range next) {
  if (!ranges.empty() && ranges.back().first <= next.first && next.first <= ranges.back().second) {
    ranges.back().second = std::max(ranges.back().second, next.second);
  } else {
    ranges.push_back(next);
  }
}

void touch_merged(Turn* turn, std::vector<Range> ranges, Touch how) {
  std::sort(ranges.begin(), ranges.end());
  std::vector<Range> merged;
  for (const Range& range : ranges) extend(merged, range);
  for (const auto& [begin, end] : merged) rankleTouch(turn, begin, end, how);
}

}  // namespace

void for_each_tensor(const IValue& value, c10::function_ref<void(const Tensor&)> visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isList()) {
    for (const IValue& item : value.toListRef()) for_each_tensor(item, visit);
  }
}

IValue map_tensors(const IValue& value, c10::function_ref<Tensor(const Tensor&)> change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : Tensor();
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const IValue& item : value.toListRef()) list.push_back(map_tensors(item, change));
  return list;
}

std::vector<Tensor> tensors_in(const IValue& value) {
  std::vector<Tensor> tensors;
  for_each_tensor(value, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

bool is_viewable(const Tensor& tensor) { return tensor.layout() == at::kStrided && !tensor.is_quantized(); }

Tensor view_of(const Tensor& tensor) {
  if (tensor.is_nested()) {
    const auto& parts = nested(tensor);
    return at::detail::make_tensor<at::native::NestedTensorImpl>(
        view_of(dense_part(tensor)), parts.get_nested_sizes(), parts.get_nested_strides(), parts.get_storage_offsets());
  }
  at::DataPtr data(
      const_cast<void*>(tensor.storage().data()), &device_mark, [](void*) {}, at::kCPU);
  c10::Storage storage(c10::Storage::use_byte_size_t(), tensor.storage().nbytes(), std::move(data));
  Tensor view = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKey::CPU, tensor.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  view._set_conj(tensor.is_conj());
  view._set_neg(tensor.is_neg());
  return view;
}

bool is_device_view(const Tensor& tensor) {
  return tensor.has_storage() && tensor.storage().data_ptr().get_context() == &device_mark;
}

bool same_elements(const Tensor& a, const Tensor& b) {
  const Tensor x = dense_part(a), y = dense_part(b);
  return address_of(x) == address_of(y) && x.dtype() == y.dtype() && x.sizes() == y.sizes() &&
         x.strides() == y.strides();
}

at::ScalarType widened(at::ScalarType type) {
  return type == at::kHalf || type == at::kBFloat16 ? at::kFloat : type == at::kComplexHalf ? at::kComplexFloat : type;
}

void touch(Turn* turn, const Tensor& view, Touch how) {
  if (!is_device_view(view) || view.numel() == 0) return;
  const Tensor dense = dense_part(view);
  const uint64_t begin = address_of(dense);
  std::vector<std::pair<int64_t, int64_t>> axes;  // Strides in bytes, and sizes.
  for (int64_t axis = 0; axis < dense.dim(); ++axis) {
    if (dense.size(axis) > 1) axes.emplace_back(dense.stride(axis) * dense.element_size(), dense.size(axis));
  }
  std::sort(axes.begin(), axes.end());
  std::vector<Range> ranges{{begin, begin + dense.element_size()}};
  for (const auto& [stride, size] : axes) {
    const size_t count = ranges.size();
    if (count == 1 && begin + stride <= ranges[0].second) {
      ranges[0].second += stride * (size - 1);
      continue;
    }
    for (int64_t shift = stride; shift < stride * size; shift += stride) {
      for (size_t i = 0; i < count; ++i) ranges.emplace_back(ranges[i].first + shift, ranges[i].second + shift);
    }
  }
  touch_merged(turn, std::move(ranges), how);
}

// Each axis's share of the offsets is selected by itself, so the cost follows the selection and not the whole tensor.
void touch_selected(Turn* turn, const Tensor& view, Touch how, c10::function_ref<Tensor(const Tensor&)> select) {
  if (!is_device_view(view) || view.numel() <= 1) return touch(turn, view, how);
  Tensor offsets;
  for (int64_t axis = 0; axis < view.dim(); ++axis) {
    std::vector<int64_t> strides(view.dim());
    strides[axis] = 1;
    const Tensor along = at::arange(view.size(axis), at::kLong).mul_(view.stride(axis) * view.element_size());
    const Tensor share = select(along.as_strided(view.sizes(), strides));
    offsets = axis == 0 ? share.contiguous() : offsets.add_(share);
  }
  std::vector<Range> ranges;
  const uint64_t begin = address_of(view);
  const int64_t bytes = view.element_size();
  const int64_t* first = offsets.const_data_ptr<int64_t>();
  for (const int64_t *run = first, *end = first + offsets.numel(), *next = run; run != end; run = next) {
    while (++next != end && next[0] == next[-1] + bytes) {
    }
    extend(ranges, {begin + run[0], begin + next[-1] + bytes});
  }
  touch_merged(turn, std::move(ranges), how);
}

void store(const Tensor& view, const Tensor& values) {
  if (view.numel() == 0) return;
  TORCH_CHECK(values.defined(), "it leaves out one of the results");
  const Tensor to = dense_part(view), from = values.is_nested() ? dense_part(values.contiguous()) : values;
  if (same_elements(to, from)) return;
  const bool fits = to.sizes() == from.sizes() || (to.numel() == 1 && from.numel() == 1);
  TORCH_CHECK(fits, "it gives a result of shape ", from.sizes(), " where the GPU's has ", to.sizes());
  to.copy_(from.reshape(to.sizes()));
}

}  // namespace rankle::pytorch
