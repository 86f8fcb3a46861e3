// As many fills, sums and checks of 32 MiB as nccl-tests' all_reduce_perf makes by default: host_all_reduce RANKS.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

namespace {

constexpr size_t kCount = 8 << 20;
using Buffer = std::vector<float>;

// Small integers, whose sums are exact.
float value_at(uint64_t index, uint64_t rank, uint64_t seed) {
  uint64_t bits = (index * 64 + rank + seed) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
  return static_cast<float>(bits >> 54);
}

struct Rank {
  Buffer input = Buffer(kCount), output = Buffer(kCount), expected = Buffer(kCount);
};

void fill(std::vector<Rank>& ranks, uint64_t seed) {
  for (size_t number = 0; number < ranks.size(); ++number) {
    Rank& rank = ranks[number];
    std::fill(rank.output.begin(), rank.output.end(), 0);
    for (size_t index = 0; index < kCount; ++index) rank.input[index] = value_at(index, number, seed);
    for (size_t index = 0; index < kCount; ++index) {
      float sum = 0;
      for (size_t other = 0; other < ranks.size(); ++other) sum += value_at(index, other, seed);
      rank.expected[index] = sum;
    }
  }
}

void all_reduce(std::vector<Rank>& ranks) {
  Buffer& sums = ranks.front().output = ranks.front().input;
  for (size_t other = 1; other < ranks.size(); ++other)
    std::transform(sums.begin(), sums.end(), ranks[other].input.begin(), sums.begin(), std::plus<>());
  for (size_t other = 1; other < ranks.size(); ++other) ranks[other].output = sums;
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<Rank> ranks(argc > 1 ? std::atoi(argv[1]) : 1);
  for (uint64_t placement = 0; placement < 2; ++placement) {
    fill(ranks, placement);
    for (int round = 0; round < 22; ++round) all_reduce(ranks);  // To warm up, to align the ranks, and 20 to time.
    fill(ranks, placement + 2);
    all_reduce(ranks);
    if (std::any_of(ranks.begin(), ranks.end(), [](const Rank& rank) { return rank.output != rank.expected; }))
      return 1;
  }
}
