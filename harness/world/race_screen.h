// A vector-clock race detector that is cheap to put back. It picks out the schedules that ThreadSanitizer must judge,
// so it may suspect a race that is none, but it must miss none: it is told of no order that the sanitizer does not
// know.
#pragma once

#include "trace/fixed_vector.h"
#include "trace/op.h"

namespace rankle::world {

// Zeroed memory is one with a single thread, number 0.
class RaceScreen {
 public:
  using Thread = uint32_t;
  static constexpr Thread kMostThreads = 128;

  enum Kind : uint8_t { kRead = 0, kWrite = 1, kAtomic = 2, kFree = 4 };  // Bits.

  // It has seen a race, or has run out of room.
  bool suspects() const { return suspects_; }
  // Races between two such sites are passed over.
  void set_known_sites(bool (*is_known)(uintptr_t site)) { is_known_ = is_known; }

  void spawn(Thread parent, Thread child);
  void join(Thread joiner, Thread ended);
  // All other threads have been joined, so nothing can race with the one that is left.
  bool is_alone() const { return unjoined_ == 0; }

  void access(Thread thread, uintptr_t address, size_t size, uint8_t kind, uintptr_t site);
  // The memory holds new objects.
  void forget(uintptr_t address, size_t size);

  void acquire(Thread thread, uintptr_t address);
  void release(Thread thread, uintptr_t address);
  // A release that takes the place of the earlier ones, as a store's does.
  void release_anew(Thread thread, uintptr_t address);

  // Readers do not order each other.
  void lock_shared(Thread thread, uintptr_t lock) { acquire(thread, lock); }
  void lock_exclusive(Thread thread, uintptr_t lock);
  void unlock_either(Thread thread, uintptr_t lock);

 private:
  static constexpr uintptr_t kWordSize = 8;
  static constexpr uintptr_t kWordsInBlock = 64;
  static constexpr uint32_t kBuckets = 1 << 14;

  struct Clock {
    uint32_t at[kMostThreads];
  };
  // A link is an index plus one.
  struct Use {
    uintptr_t site;
    uint32_t next;
    uint32_t time;
    uint8_t thread;
    uint8_t bytes;
    uint8_t kind;
  };
  struct Sync {
    uintptr_t address;
    uint32_t next;
    bool has_writer;
    Clock clock;
  };
  struct Word {
    uint32_t uses;
    uint32_t syncs;
  };
  struct Block {
    uintptr_t number;
    uint32_t next;
    Word words[kWordsInBlock];
  };
  template <class Item, uint32_t kCapacity>
  struct Store {
    Item& operator[](uint32_t link) { return items[link - 1]; }
    // Puts the item at the head of a list. False if there is no room.
    bool insert(uint32_t& list, const Item& item);
    void remove(uint32_t& link);

    uint32_t spare;
    trace::FixedVector<Item, kCapacity> items;
  };

  Word* find_word(uintptr_t address, bool adds);
  Sync* find_sync(uintptr_t address, bool adds);
  void access_word(Word& word, const Use& use, bool keeps);
  void merge(Clock& into, const Clock& from) const;

  bool suspects_;
  bool (*is_known_)(uintptr_t site);
  Thread last_thread_;
  uint32_t unjoined_;
  Clock clocks_[kMostThreads];  // An access at time `at[thread] + 1` is known to nobody else yet.
  uint32_t buckets_[kBuckets];
  Store<Block, 1 << 14> blocks_;
  Store<Use, 1 << 19> uses_;
  Store<Sync, 1 << 13> syncs_;
};

}  // namespace rankle::world
