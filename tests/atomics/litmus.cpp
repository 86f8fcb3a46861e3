// litmus TEXT FILE ROUNDS appends each round's outcome to the file. litmus TEXT OUTCOME fails on that outcome.
#include "atomics/litmus.h"

#include <atomic>
#include <fstream>
#include <thread>

namespace {

std::atomic<int> objects[2];
long results[8];

// The compilers take an order that is no constant for seq_cst.
template <std::memory_order kOrder>
void perform(const Instruction& instruction) {
  std::atomic<int>& object = objects[instruction.object];
  if constexpr (kOrder != std::memory_order_acquire) {
    if (instruction.operation == 'W') object.store(instruction.value, kOrder);
  }
  if constexpr (kOrder != std::memory_order_release) {
    if (instruction.operation == 'R') results[instruction.result] = object.load(kOrder);
  }
  if (instruction.operation == 'U') results[instruction.result] = object.fetch_add(2, kOrder);
  if (instruction.operation == 'F') std::atomic_thread_fence(kOrder);
}

void run(const std::vector<Instruction>* instructions) {
  for (const Instruction& instruction : *instructions) {
    if (instruction.order == "rlx") perform<std::memory_order_relaxed>(instruction);
    if (instruction.order == "acq") perform<std::memory_order_acquire>(instruction);
    if (instruction.order == "rel") perform<std::memory_order_release>(instruction);
    if (instruction.order == "sc") perform<std::memory_order_seq_cst>(instruction);
  }
}

std::string outcome_of(const Litmus& litmus) {
  for (std::atomic<int>& object : objects) object = 0;
  std::vector<std::thread> threads;
  threads.reserve(litmus.threads.size());
  for (const auto& instructions : litmus.threads) threads.emplace_back(run, &instructions);
  for (std::thread& thread : threads) thread.join();
  std::string outcome;
  for (size_t i = 0; i < litmus.results; ++i) outcome += std::to_string(results[i]);
  return outcome;
}

}  // namespace

int main(int argc, char** argv) {
  const Litmus litmus(argv[1]);
  if (argc == 3) return outcome_of(litmus) == argv[2];
  std::string outcomes;
  for (int round = std::stoi(argv[3]); round > 0; --round) outcomes += outcome_of(litmus) + '\n';
  std::ofstream(argv[2], std::ios::app) << outcomes;
}
