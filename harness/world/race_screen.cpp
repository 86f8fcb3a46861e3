#include "world/race_screen.h"

#include <utility>

namespace rankle::world {
namespace {

constexpr uintptr_t kReadersOffset = 1;  // Where in a lock its readers release.

}  // namespace

template <class Item, uint32_t kCapacity>
bool RaceScreen::Store<Item, kCapacity>::insert(uint32_t& list, const Item& item) {
  uint32_t link = spare;
  if (link != 0) {
    spare = (*this)[link].next;
  } else if (items.full()) {
    return false;
  } else {
    items.resize(link = items.size() + 1);
  }
  (*this)[link] = item;
  (*this)[link].next = std::exchange(list, link);
  return true;
}

template <class Item, uint32_t kCapacity>
void RaceScreen::Store<Item, kCapacity>::remove(uint32_t& link) {
  const uint32_t gone = link;
  link = std::exchange((*this)[gone].next, std::exchange(spare, gone));
}

RaceScreen::Word* RaceScreen::find_word(uintptr_t address, bool adds) {
  const uintptr_t number = address / (kWordSize * kWordsInBlock);
  uint32_t& bucket = buckets_[number % kBuckets];
  uint32_t link = bucket;
  while (link != 0 && blocks_[link].number != number) link = blocks_[link].next;
  if (link == 0) {
    if (!adds) return nullptr;
    if (!blocks_.insert(bucket, {.number = number})) return suspects_ = true, nullptr;
    link = bucket;
  }
  return &blocks_[link].words[address / kWordSize % kWordsInBlock];
}

RaceScreen::Sync* RaceScreen::find_sync(uintptr_t address, bool adds) {
  Word* word = find_word(address, adds);
  if (word == nullptr) return nullptr;
  for (uint32_t link = word->syncs; link != 0; link = syncs_[link].next) {
    if (syncs_[link].address == address) return &syncs_[link];
  }
  if (!adds) return nullptr;
  if (!syncs_.insert(word->syncs, {.address = address})) return suspects_ = true, nullptr;
  return &syncs_[word->syncs];
}

void RaceScreen::merge(Clock& into, const Clock& from) const {
  for (Thread thread = 0; thread <= last_thread_; ++thread)
    into.at[thread] = std::max(into.at[thread], from.at[thread]);
}

void RaceScreen::spawn(Thread parent, Thread child) {
  last_thread_ = std::max(last_thread_, child);
  ++unjoined_;
  ++clocks_[parent].at[parent];
  merge(clocks_[child], clocks_[parent]);
}

void RaceScreen::join(Thread joiner, Thread ended) {
  --unjoined_;
  ++clocks_[ended].at[ended];
  merge(clocks_[joiner], clocks_[ended]);
}

void RaceScreen::access_word(Word& word, const Use& use, bool keeps) {
  const Clock& clock = clocks_[use.thread];
  for (uint32_t* link = &word.uses; *link != 0;) {
    Use& old = uses_[*link];
    // ThreadSanitizer reports a use of freed memory whatever the order.
    const bool is_ordered = (old.kind & kFree) == 0 && (old.thread == use.thread || old.time <= clock.at[old.thread]);
    const bool conflicts =
        (old.bytes & use.bytes) != 0 && ((old.kind | use.kind) & kWrite) != 0 && (old.kind & use.kind & kAtomic) == 0;
    if (conflicts && !is_ordered) suspects_ |= is_known_ == nullptr || !is_known_(old.site) || !is_known_(use.site);
    // Whatever would race with the old one would race with this one too.
    const bool is_covered = is_ordered && (old.bytes & ~use.bytes) == 0 && (old.kind & ~use.kind & kWrite) == 0 &&
                            (use.kind & ~old.kind & kAtomic) == 0;
    if (is_covered && keeps) {
      uses_.remove(*link);
    } else {
      link = &old.next;
    }
  }
  if (keeps) suspects_ |= !uses_.insert(word.uses, use);
}

void RaceScreen::access(Thread thread, uintptr_t address, size_t size, uint8_t kind, uintptr_t site) {
  const bool keeps = !is_alone() || (kind & kFree) != 0;
  Use use{.site = site, .time = clocks_[thread].at[thread] + 1, .thread = static_cast<uint8_t>(thread), .kind = kind};
  for (const uintptr_t end = address + size; address < end && !suspects_;) {
    const uintptr_t count = std::min(kWordSize - address % kWordSize, end - address);
    use.bytes = ((1U << count) - 1) << address % kWordSize;
    if (Word* word = find_word(address, keeps)) access_word(*word, use, keeps);
    address += count;
  }
}

void RaceScreen::forget(uintptr_t address, size_t size) {
  constexpr uintptr_t kBlockSize = kWordSize * kWordsInBlock;
  for (const uintptr_t end = address + size; address < end;) {
    Word* word = find_word(address, false);
    address += word == nullptr ? kBlockSize - address % kBlockSize : kWordSize;
    while (word != nullptr && word->uses != 0) uses_.remove(word->uses);
    while (word != nullptr && word->syncs != 0) syncs_.remove(word->syncs);
  }
}

void RaceScreen::acquire(Thread thread, uintptr_t address) {
  if (const Sync* sync = find_sync(address, false)) merge(clocks_[thread], sync->clock);
}

void RaceScreen::release(Thread thread, uintptr_t address) {
  ++clocks_[thread].at[thread];
  if (Sync* sync = find_sync(address, !is_alone())) merge(sync->clock, clocks_[thread]);
}

void RaceScreen::release_anew(Thread thread, uintptr_t address) {
  if (Sync* sync = find_sync(address, false)) std::fill_n(sync->clock.at, last_thread_ + 1, 0);
  release(thread, address);
}

void RaceScreen::lock_exclusive(Thread thread, uintptr_t lock) {
  acquire(thread, lock);
  acquire(thread, lock + kReadersOffset);
  if (Sync* sync = find_sync(lock, true)) sync->has_writer = true;
}

void RaceScreen::unlock_either(Thread thread, uintptr_t lock) {
  Sync* sync = find_sync(lock, false);
  release(thread, sync != nullptr && std::exchange(sync->has_writer, false) ? lock : lock + kReadersOffset);
}

}  // namespace rankle::world
