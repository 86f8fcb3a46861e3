#include "world/journal.h"

#include <cstring>

namespace rankle::world {

// An entry of the pool is one word, with the size and the next entry of its bucket, and then the bytes. Its id is the
// index of the bytes.
uint32_t Journal::intern_bytes(const void* bytes, uint32_t size) {
  const uint32_t words = size / 8 + 2;
  if (size == 0 || words > pool_.capacity() - pool_.size()) return 0;
  uint32_t& bucket = buckets_[trace::hash_bytes(0, {static_cast<const char*>(bytes), size}) % std::size(buckets_)];
  for (uint32_t id = bucket; id != 0; id = pool_[id - 1] >> 32) {
    if (static_cast<uint32_t>(pool_[id - 1]) == size && std::memcmp(&pool_[id], bytes, size) == 0) return id;
  }
  const uint32_t id = pool_.size() + 1;
  pool_.resize(pool_.size() + words);
  pool_[id - 1] = uint64_t{bucket} << 32 | size;
  std::memcpy(&pool_[id], bytes, size);
  return bucket = id;
}

TextId Journal::intern(std::string_view text) { return intern_bytes(text.data(), text.size()); }

StackId Journal::intern(std::span<const RawFrame> frames) { return intern_bytes(frames.data(), frames.size_bytes()); }

std::string_view Journal::text(TextId id) const {
  if (id == 0) return "";
  return {reinterpret_cast<const char*>(&pool_[id]), static_cast<uint32_t>(pool_[id - 1])};
}

std::span<const RawFrame> Journal::stack(StackId id) const {
  return {reinterpret_cast<const RawFrame*>(&pool_[id]), text(id).size() / sizeof(RawFrame)};
}

void Journal::add(const Note& note) {
  if (!notes_.full()) notes_.push_back(note);
}

void Journal::remark(std::string_view sentence) {
  const TextId id = intern(sentence);
  for (const Note& note : notes_) {
    if (note.kind == NoteKind::kRemark && note.text == id) return;
  }
  add(Note{.kind = NoteKind::kRemark, .text = id});
  const bool known = std::find(remarks_ever_.begin(), remarks_ever_.end(), id) != remarks_ever_.end();
  if (!known && !remarks_ever_.full()) remarks_ever_.push_back(id);
}

void Journal::note_unsearched(std::string_view sentence, Risk risk) {
  const Gap gap{intern(sentence), risk};
  if (std::find(unsearched_.begin(), unsearched_.end(), gap) != unsearched_.end()) return;
  if (!unsearched_.full()) {
    unsearched_.push_back(gap);
  } else {
    unsearched_.back() = {intern("More was left out than this list has room for."),
                          std::max(risk, unsearched_.back().risk)};
  }
}

void Journal::note_plain_module(std::string_view path) {
  const TextId id = intern(path);
  if (std::find(plain_modules_.begin(), plain_modules_.end(), id) != plain_modules_.end()) return;
  if (plain_modules_.full())
    return note_unsearched("Some libraries were not checked for atomics.", Risk::kCouldHideBug);
  plain_modules_.push_back(id);
}

void Journal::print(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t offset = output_size_ % kKeptOutput;
    const size_t size = bytes.copy(output_ + offset, kKeptOutput - offset);
    output_size_ += size;
    bytes.remove_prefix(size);
  }
}

std::pair<std::string_view, std::string_view> Journal::output() const {
  const size_t split = output_size_ % kKeptOutput;
  return {{output_ + split, output_size_ < kKeptOutput ? 0 : kKeptOutput - split}, {output_, split}};
}

void Journal::rewind(const Mark& mark) {
  notes_.resize(mark.notes);
  step_count_ = mark.steps;
  output_size_ = mark.output;
}

void Journal::save(Copy& copy) const {
  copy.notes = notes_;
  std::copy_n(output_, std::min<uint64_t>(output_size_, kKeptOutput), copy.output);
}

void Journal::restore(const Copy& copy, const Mark& mark) {
  notes_ = copy.notes;
  rewind(mark);
  std::copy_n(copy.output, std::min<uint64_t>(output_size_, kKeptOutput), output_);
}

}  // namespace rankle::world
