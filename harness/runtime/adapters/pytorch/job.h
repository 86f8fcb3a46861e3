// An operator's work on the CPU, with its arguments as they were at the call.
#pragma once

#include <ATen/cuda/PhiloxCudaState.h>

#include "rules.h"

namespace rankle::pytorch {

class OperatorJob final : public Job {
 public:
  // `arguments` are the caller's, before the CUDA implementation runs.
  OperatorJob(const c10::OperatorHandle& op, const Rule& rule, const Stack& arguments, at::PhiloxCudaState random);

  // Where the results go: the same arguments, which may have been resized since, and what the operator returns.
  void aim(const Stack& arguments, const Stack& results);

  // The arguments as the CPU implementation left them, and what it returned.
  struct Outcome {
    Stack arguments;
    Stack results;
    std::exception_ptr error;
  };
  // Computes at once, on made-up values, to learn the results' layouts.
  Outcome try_out() const;
  // For an operator whose results' shapes depend on values. The first job only computes into `outcome`. A second one,
  // which is aimed, only delivers from there.
  void share(std::shared_ptr<Outcome> outcome) { shared_ = std::move(outcome); }

  void run(Turn* turn) noexcept override;
  void release() noexcept override { delete this; }

 private:
  Philox read_random(Turn* turn) const;
  void touch_arguments(Turn* turn);
  bool mixes_precisions() const;
  Outcome compute(const Stack& inputs, Philox random) const;
  Outcome compute(const Stack& inputs, Philox random, bool wide) const;
  void deliver(const Outcome& outcome) const;
  void fail(Turn* turn, const std::exception& error) const;

  c10::OperatorHandle op_;
  const Rule& rule_;
  at::PhiloxCudaState random_;
  Stack inputs_;
  std::vector<Usage> usages_;
  bool aimed_ = false;
  Stack targets_;  // For each argument that is written.
  Stack outputs_;
  std::shared_ptr<Outcome> shared_;
};

}  // namespace rankle::pytorch
