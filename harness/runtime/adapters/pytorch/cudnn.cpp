// Keeps PyTorch from calling cuDNN, while the program still sees it as enabled and gets the layouts that it gives.
#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <cstring>

#include "forms.h"

namespace rankle::pytorch::cudnn {
namespace {

// The Itanium C++ ABI: a pointer to a virtual member holds one more than its offset in the table.
size_t slot_of(bool (at::CUDAHooksInterface::*member)() const) {
  size_t offset = 0;
  std::memcpy(&offset, &member, sizeof offset);
  return (offset - 1) / sizeof(void*);
}

bool is_outside_operators(const void* /*hooks*/) { return rankleCurrentOperator() == nullptr; }

}  // namespace

// No setting does this for one thread, so the hooks get a copy of their table of virtual functions.
void hide_inside_operators() {
  constexpr size_t kHeader = 2, kMostSlots = 256;
  static void* table[kHeader + kMostSlots];
  const at::CUDAHooksInterface& hooks = at::detail::getCUDAHooks();
  if (!hooks.compiledWithCuDNN()) return;
  void**& current = *reinterpret_cast<void***>(const_cast<at::CUDAHooksInterface*>(&hooks));
  std::copy_n(current - kHeader, std::size(table), table);
  for (const auto member : {&at::CUDAHooksInterface::compiledWithCuDNN, &at::CUDAHooksInterface::hasCuDNN}) {
    table[kHeader + slot_of(member)] = reinterpret_cast<void*>(is_outside_operators);
  }
  current = table + kHeader;
}

// The layout follows cudnn_conv_suggest_memory_format, in ATen/native/ConvUtils.h.
Stack plan_convolution(const Arguments& in, c10::function_ref<Stack()> original) {
  Stack results = original();
  const Tensor input = in.tensor("input"), weight = in.tensor("weight");
  const auto format = weight.dim() == 5 ? at::MemoryFormat::ChannelsLast3d : at::MemoryFormat::ChannelsLast;
  const bool wanted = input.suggest_memory_format() == format || weight.suggest_memory_format() == format;
  if (!wanted || !at::globalContext().userEnabledCuDNN() || input.scalar_type() == at::kDouble) return results;
  for (IValue& result : results) {
    result = map_tensors(result, [&](const Tensor& tensor) {
      return tensor.dim() != weight.dim() || tensor.is_contiguous(format) ? tensor : at::empty_like(tensor, {}, format);
    });
  }
  return results;
}

Stack plan_attention(const Arguments& in, c10::function_ref<Stack()>) {
  const Tensor query = in.tensor("query"), value = in.tensor("value");
  const int64_t batch = query.size(0), heads = query.size(1), rows = query.size(2);
  const Tensor output = value.size(3) == query.size(3)
                            ? at::empty_like(query)
                            : at::empty({batch, heads, rows, value.size(3)}, query.options());
  const Tensor sums = at::empty({batch, heads, rows, 1}, query.options().dtype(at::kFloat));
  const auto word = [&] { return at::empty({}, query.options().dtype(at::kLong)); };
  if (in["dropout_p"].toDouble() != 0) word().random_();  // It advances the generator.
  if (in.op.schema().returns().size() == 4) return {output, sums, word(), word()};
  return {output, sums, Tensor(), Tensor(), rows, value.size(2), word(), word(), Tensor()};
}

Stack plan_attention_backward(const Arguments& in, c10::function_ref<Stack()>) {
  return {at::empty_like(in.tensor("query")), at::empty_like(in.tensor("key")), at::empty_like(in.tensor("value"))};
}

// Only cuDNN needs a recurrent layer's weights in one buffer.
Stack plan_flatten_weight(const Arguments& in, c10::function_ref<Stack()>) {
  return {at::empty({0}, tensors_in(in["weight_arr"]).at(0).options())};
}

Stack plan_refusal(const Arguments&, c10::function_ref<Stack()>) { return {false}; }

}  // namespace rankle::pytorch::cudnn
