// Vector clocks over streams: which operations are known to have finished.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace rankle::gpu {

// An operation: the stream's place in all clocks, and the operation's number on it, from 1.
struct Epoch {
  uint32_t slot = 0;
  uint32_t sequence = 0;
};

// Copies share their entries until one of them learns something, so most operations cost no copy.
class Clock {
 public:
  bool covers(Epoch epoch) const { return epoch.sequence <= at(epoch.slot); }

  std::span<const uint32_t> entries() const {
    return entries_ != nullptr ? std::span<const uint32_t>(*entries_) : std::span<const uint32_t>();
  }

  void join(Epoch epoch) {
    if (!covers(epoch)) writable(epoch.slot + 1)[epoch.slot] = epoch.sequence;
  }

  void join(const Clock& other) {
    if (entries_ == nullptr) entries_ = other.entries_;
    if (entries_ == other.entries_ || !is_ahead(other.entries(), entries())) return;
    if (is_ahead(entries(), other.entries())) return raise(writable(other.entries().size()), other.entries());
    entries_ = other.entries_;
  }

  void join(std::span<const uint32_t> other) {
    if (!is_ahead(other, entries())) return;
    raise(writable(other.size()), other);
  }

  static void raise(uint32_t* mine, std::span<const uint32_t> other);
  static bool is_ahead(std::span<const uint32_t> other, std::span<const uint32_t> mine);

 private:
  uint32_t at(size_t slot) const { return entries_ != nullptr && slot < entries_->size() ? (*entries_)[slot] : 0; }

  uint32_t* writable(size_t size) {
    if (entries_.use_count() != 1)
      entries_ = std::make_shared<std::vector<uint32_t>>(entries().begin(), entries().end());
    if (entries_->size() < size) entries_->resize(size);
    return entries_->data();
  }

  std::shared_ptr<std::vector<uint32_t>> entries_;
};

}  // namespace rankle::gpu
