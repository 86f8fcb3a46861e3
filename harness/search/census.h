#pragma once

#include "search/table.h"
#include "trace/fixed_vector.h"

namespace rankle::search {

// Counts distinct hashes in bounded memory. When it is full it keeps only those that end in one more zero bit, and
// counts each for twice as many (Wegman's adaptive sampling; Flajolet, 1990). The estimate is off by about 1%.
class Census {
 public:
  static constexpr uint32_t kExactUpTo = 1 << 15;

  bool would_count(uint64_t hash) const { return is_sampled(hash) && members_.get(hash) == 0; }

  // Whether the hash was counted.
  bool add(uint64_t hash) {
    if (!would_count(hash)) return false;
    while (sample_.full()) thin_out();
    if (is_sampled(hash)) {
      sample_.push_back(hash);
      members_.add(hash);
    }
    return true;
  }

  uint64_t count() const { return uint64_t{sample_.size()} << zeros_; }
  bool is_estimate() const { return zeros_ > 0; }

 private:
  bool is_sampled(uint64_t hash) const { return (hash & ((uint64_t{1} << zeros_) - 1)) == 0; }

  void thin_out() {
    ++zeros_;
    const uint64_t* kept =
        std::remove_if(sample_.begin(), sample_.end(), [&](uint64_t old) { return !is_sampled(old); });
    sample_.resize(kept - sample_.begin());
    members_.clear();
    for (const uint64_t hash : sample_) members_.add(hash);
  }

  uint32_t zeros_;
  trace::FixedVector<uint64_t, kExactUpTo> sample_;
  Table<kExactUpTo> members_;
};

}  // namespace rankle::search
