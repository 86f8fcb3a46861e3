#include "world/race_screen.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <vector>

#include "search/random.h"

namespace rankle::world {
namespace {

constexpr uintptr_t kData = 0x1000, kLock = 0x2000;

auto make_screen(uint32_t children) {
  std::unique_ptr<RaceScreen, decltype(&free)> screen(static_cast<RaceScreen*>(calloc(1, sizeof(RaceScreen))), free);
  for (uint32_t child = 1; child <= children; ++child) screen->spawn(0, child);
  return screen;
}

TEST(RaceScreen, ReadersOfALockDoNotOrderEachOther) {
  for (const bool is_writer : {true, false}) {
    const auto screen = make_screen(2);
    for (const uint32_t thread : {1, 2}) {
      is_writer&& thread == 2 ? screen->lock_exclusive(thread, kLock) : screen->lock_shared(thread, kLock);
      screen->access(thread, kData, 4, RaceScreen::kWrite, 0);
      screen->unlock_either(thread, kLock);
    }
    EXPECT_EQ(screen->suspects(), !is_writer);
  }
}

TEST(RaceScreen, FreedMemoryIsSuspectUntilItIsReused) {
  for (const bool is_reused : {true, false}) {
    const auto screen = make_screen(0);
    screen->access(0, kData, 16, RaceScreen::kWrite | RaceScreen::kFree, 0);
    if (is_reused) screen->forget(kData, 16);
    screen->access(0, kData + 8, 1, RaceScreen::kRead, 0);
    EXPECT_EQ(screen->suspects(), !is_reused);
  }
}

TEST(RaceScreen, AStoreEndsTheReleasesBeforeIt) {
  const auto screen = make_screen(2);
  screen->access(1, kData, 4, RaceScreen::kWrite, 0);
  screen->release(1, kLock);
  screen->release_anew(2, kLock);
  screen->acquire(0, kLock);
  screen->access(0, kData, 4, RaceScreen::kRead, 0);
  EXPECT_TRUE(screen->suspects());
}

// The model keeps every access, and for each thread and lock the set of those that came before.
TEST(RaceScreen, SuspectsExactlyTheRacesOfRandomRuns) {
  struct Access {
    uintptr_t address, size;
    uint8_t kind;
  };
  uint32_t racy = 0;
  constexpr uint32_t kRuns = 400;
  for (uint64_t seed = 0; seed < kRuns; ++seed) {
    search::Random random(seed);
    const auto screen = make_screen(2);
    std::vector<Access> accesses;
    uint64_t by_thread[3] = {}, by_lock[2] = {};
    bool races = false;
    for (int step = 0; step < 40; ++step) {
      const auto thread = static_cast<uint32_t>(random.next() % 3);
      const uint64_t lock = random.next() % 2;
      if (!random.one_in(5)) {
        const bool acquires = random.one_in(2);
        acquires ? screen->acquire(thread, kLock + lock) : screen->release(thread, kLock + lock);
        acquires ? by_thread[thread] |= by_lock[lock] : by_lock[lock] |= by_thread[thread];
        continue;
      }
      const Access access{kData + random.next() % 20, 1 + random.next() % 9, static_cast<uint8_t>(random.next() % 4)};
      for (size_t n = 0; n < accesses.size(); ++n) {
        const Access& old = accesses[n];
        races |= (by_thread[thread] >> n & 1) == 0 && old.address < access.address + access.size &&
                 access.address < old.address + old.size && ((old.kind | access.kind) & RaceScreen::kWrite) != 0 &&
                 (old.kind & access.kind & RaceScreen::kAtomic) == 0;
      }
      by_thread[thread] |= uint64_t{1} << accesses.size();
      accesses.push_back(access);
      screen->access(thread, access.address, access.size, access.kind, 0);
      ASSERT_EQ(screen->suspects(), races) << "seed " << seed;
    }
    racy += races ? 1 : 0;
  }
  EXPECT_GT(racy, kRuns / 10);
  EXPECT_LT(racy, kRuns - kRuns / 10);
}

}  // namespace
}  // namespace rankle::world
