// Flash, memory-efficient and cuDNN attention, which only CUDA has. One computation serves all three.
#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include "forms.h"

namespace rankle::pytorch::forms {
namespace {

constexpr int64_t kNoLimit = INT32_MAX;

int64_t limit_of(const IValue& value) { return value.isInt() && value.toInt() >= 0 ? value.toInt() : kNoLimit; }

// The positions that attend to each other: all of them, or one of several sequences that are packed into one.
struct Segment {
  Tensor queries(const Tensor& all) const { return all.narrow(2, query_begin, rows); }
  Tensor keys(const Tensor& all) const { return all.narrow(2, key_begin, columns); }

  int64_t index, query_begin, rows, key_begin, columns;
};

// Tensors are laid out as batch, head, position, feature.
struct Attention {
  Attention(const FormInput& in, bool positions_first) : transposed(positions_first) {
    for (const char* name : {"alibi_slopes", "block_table", "q_descale", "grad_logsumexp"}) {
      TORCH_CHECK(!in.tensor(name).defined(), "rankle has no form of its argument ", name);
    }
    TORCH_CHECK(!in["return_debug_mask"].isBool() || !in["return_debug_mask"].toBool(), "there is no debug mask");
    query = arranged(in.tensor("query"));
    key = arranged(in.tensor("key"));
    value = arranged(in.tensor("value"));
    scale = in["scale"].isDouble() ? in["scale"].toDouble() : 1 / std::sqrt(query.size(3));
    keep = 1 - in["dropout_p"].toDouble();
    if (in["is_causal"].isBool() && in["is_causal"].toBool()) ahead = 0;
    segments = {{0, 0, query.size(2), 0, key.size(2)}};
  }

  // A view of one of the operator's tensors. Flash attention's packed ones have no batch.
  Tensor arranged(const Tensor& tensor) const {
    const Tensor batched = tensor.dim() == 3 ? tensor.unsqueeze(0) : tensor;
    return transposed ? batched.transpose(1, 2) : batched;
  }

  void pack(const Tensor& query_starts, const Tensor& key_starts, const Tensor& key_lengths) {
    packed = query_starts.defined() && query_starts.numel() > 0;
    TORCH_CHECK(packed || !key_lengths.defined(), "rankle has no form of key lengths without packed sequences");
    if (!packed) return;
    segments.clear();
    const auto at = [](const Tensor& numbers, int64_t i) { return numbers.select(0, i).item<int64_t>(); };
    for (int64_t i = 0; i + 1 < query_starts.numel(); ++i) {
      const int64_t columns = key_lengths.defined() ? at(key_lengths, i) : at(key_starts, i + 1) - at(key_starts, i);
      segments.push_back(
          {i, at(query_starts, i), at(query_starts, i + 1) - at(query_starts, i), at(key_starts, i), columns});
    }
  }

  // Several query heads may share a head of keys and values.
  Tensor for_each_head(const Tensor& shared) const {
    return shared.repeat_interleave(query.size(1) / shared.size(1), 1);
  }

  Tensor scores(const Segment& segment) const {
    Tensor sums = segment.queries(query).matmul(for_each_head(segment.keys(key)).transpose(2, 3)).mul_(scale);
    if (bias.defined()) sums.add_(bias);
    if (behind == kNoLimit && ahead == kNoLimit) return sums;
    const Tensor diagonal = at::arange(segment.rows).add_(ends_align ? segment.columns - segment.rows : 0).unsqueeze(1);
    const Tensor distance = at::arange(segment.columns).sub(diagonal);
    return sums.masked_fill_(distance.gt(ahead).logical_or_(distance.lt(-behind)), -INFINITY);
  }

  // A row with nothing to attend to gets zeros.
  static Tensor weights(const Tensor& scores, const Tensor& sums) {
    return scores.sub(sums.masked_fill(sums.isinf(), 0).unsqueeze(3)).exp_();
  }

  Tensor dropout(const Tensor& like, const at::Generator& generator) const {
    return keep == 1 ? at::tensor(1.0F) : keep_mask(like, keep, generator).mul_(keep == 0 ? 0 : 1 / keep);
  }

  // The segment's part of the operator's logarithms of the rows' sums, as batch, head, position.
  Tensor sums_of(const Segment& segment, const Tensor& all) const {
    if (all.dim() == 2) return segment.queries(all.unsqueeze(0));
    const Tensor rows = (all.dim() == 4 ? all.squeeze(3) : all).narrow(2, 0, segment.rows);
    return packed ? rows.narrow(0, segment.index, 1) : rows;
  }

  // The output, and the sums.
  Stack forward(const FormInput& in) const {
    const Tensor output = at::zeros(in.planned(0).sizes(), query.options());
    const Tensor all_sums = at::zeros(in.planned(1).sizes(), query.options());
    const at::Generator generator = in.random.generator();
    for (const Segment& segment : segments) {
      const Tensor logits = scores(segment), sums = logits.logsumexp(3);
      const Tensor kept = weights(logits, sums).mul_(dropout(logits, generator));
      segment.queries(arranged(output)).copy_(kept.matmul(for_each_head(segment.keys(value))));
      if (all_sums.numel() > 0) sums_of(segment, all_sums).copy_(sums.masked_fill(sums.isneginf(), sum_of_nothing));
    }
    return {output, all_sums};
  }

  // The gradients of the query, the key, the value and the bias.
  Stack backward(const FormInput& in, const Tensor& grad_output) const {
    const Tensor grad_query = at::zeros_like(in.tensor("query")), grad_key = at::zeros_like(in.tensor("key"));
    const Tensor grad_value = at::zeros_like(in.tensor("value"));
    const auto add_heads = [](const Tensor& shared, const Tensor& each) {
      shared.add_(each.unflatten(1, {shared.size(1), each.size(1) / shared.size(1)}).sum(2));
    };
    const at::Generator generator = saved_random(in).generator();
    Tensor grad_scores;
    for (const Segment& segment : segments) {
      const Tensor grad = segment.queries(arranged(grad_output));
      const Tensor shares = weights(scores(segment), sums_of(segment, in.tensor("logsumexp")));
      const Tensor mask = dropout(shares, generator);
      const Tensor baseline = grad.mul(segment.queries(arranged(in.tensor("out")))).sum(3, true);
      grad_scores =
          grad.matmul(for_each_head(segment.keys(value)).transpose(2, 3)).mul_(mask).sub_(baseline).mul_(shares);
      segment.queries(arranged(grad_query)).copy_(grad_scores.matmul(for_each_head(segment.keys(key))).mul_(scale));
      add_heads(segment.keys(arranged(grad_key)),
                grad_scores.transpose(2, 3).matmul(segment.queries(query)).mul_(scale));
      add_heads(segment.keys(arranged(grad_value)), shares.mul(mask).transpose(2, 3).matmul(grad));
    }
    return {grad_query, grad_key, grad_value, grad_scores};
  }

  // The forward pass hands its generator's state to the backward pass, as one tensor or as two.
  static void save_random(const FormInput& in, Stack& results) {
    const auto seed = static_cast<int64_t>(in.random.seed), offset = static_cast<int64_t>(in.random.offset);
    const Tensor& first = in.planned(results.size());
    const bool as_one = first.defined() && first.numel() == 2;
    results.emplace_back(as_one ? at::tensor({seed, offset}).view(first.scalar_type()) : at::tensor(seed));
    results.emplace_back(as_one ? IValue() : at::tensor(offset));
  }

  Philox saved_random(const FormInput& in) const {
    if (keep == 1) return {};
    const Tensor state = in.tensor(in.find("rng_state") != nullptr ? "rng_state" : "philox_seed");
    const auto* words = static_cast<const uint64_t*>(state.const_data_ptr());
    return {words[0], state.numel() == 2 ? words[1] : in.tensor("philox_offset").item<int64_t>()};
  }

  bool transposed;
  Tensor query, key, value, bias;
  double scale = 1, keep = 1;
  double sum_of_nothing = 0;
  int64_t behind = kNoLimit, ahead = kNoLimit;  // How far from the diagonal a query sees.
  bool ends_align = false;                      // The diagonal ends in the last row and column.
  bool packed = false;
  std::vector<Segment> segments;
};

Attention flash(const FormInput& in) {
  Attention attention(in, true);
  attention.pack(in.tensor("cum_seq_q"), in.tensor("cum_seq_k"), in.tensor("seqused_k"));
  attention.ends_align = true;
  attention.sum_of_nothing = INFINITY;
  attention.behind = limit_of(in["window_size_left"]);
  attention.ahead = std::min(attention.ahead, limit_of(in["window_size_right"]));
  return attention;
}

Attention efficient(const FormInput& in) {
  enum Mask : uint8_t { kNone, kFromTopLeft, kFromBottomRight };
  Attention attention(in, true);
  attention.pack(in.tensor("cu_seqlens_q"), in.tensor("cu_seqlens_k"), in.tensor("seqlen_k"));
  attention.bias = in.tensor("bias");
  TORCH_CHECK(!attention.packed || !attention.bias.defined(), "rankle has no form of a bias over packed sequences");
  if (in["custom_mask_type"].toInt() != kNone) attention.ahead = 0;
  attention.ends_align = in["custom_mask_type"].toInt() == kFromBottomRight;
  if (const int64_t window = limit_of(in["window_size"]); window > 0 && window != kNoLimit)
    attention.behind = window - 1;
  return attention;
}

Attention through_cudnn(const FormInput& in) {
  Attention attention(in, false);
  attention.bias = in.tensor("attn_bias");
  return attention;
}

Stack forward_with_state(const Attention& attention, const FormInput& in, size_t state_at) {
  Stack results = attention.forward(in);
  results.resize(state_at);
  Attention::save_random(in, results);
  results.resize(in.outputs.size());
  return results;
}

}  // namespace

Stack flash_attention(const FormInput& in) { return forward_with_state(flash(in), in, 2); }
Stack flash_attention_backward(const FormInput& in) { return flash(in).backward(in, in.tensor("grad_out")); }

Stack efficient_attention(const FormInput& in) { return forward_with_state(efficient(in), in, 2); }
Stack efficient_attention_backward(const FormInput& in) { return efficient(in).backward(in, in.tensor("grad_out_")); }

Stack cudnn_attention(const FormInput& in) {
  return forward_with_state(through_cudnn(in), in, in.outputs.size() == 4 ? 2 : 6);
}
Stack cudnn_attention_backward(const FormInput& in) { return through_cudnn(in).backward(in, in.tensor("grad_out")); }

}  // namespace rankle::pytorch::forms
