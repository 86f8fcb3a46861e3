#include "os/path_table.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <string>

namespace rankle::os {
namespace {

class Paths : public testing::Test {
 protected:
  static world::Heap& new_heap() {
    return *static_cast<world::Heap*>(
        mmap(nullptr, sizeof(world::Heap), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  }
  void TearDown() override { munmap(&heap, sizeof heap); }

  world::Heap& heap = new_heap();
  PathTable& table = heap.root<PathTable>(world::Tenant::kFiles);
};

TEST_F(Paths, AllBelowAnOwnFolderIsOwn) {
  table.add(heap, "/a").side = Side::kMerged;
  table.add(heap, "/a/b").side = Side::kOwn;
  EXPECT_EQ(table.side_of("/a"), Side::kMerged);
  EXPECT_EQ(table.side_of("/a/b/c/d"), Side::kOwn);
  EXPECT_EQ(table.side_of("/a/bc"), Side::kUser);
}

TEST_F(Paths, ADraftThatIsRenamedIsAnOutput) {
  table.add(heap, "/draft/log").use = Use::kWritten;
  table.find("/draft/log")->looked_at = true;
  table.move(heap, "/draft", "/final", true);
  EXPECT_TRUE(table.find("/final/log")->is_output());
  EXPECT_FALSE(table.find("/draft/log")->is_output());
}

TEST_F(Paths, NeitherAFileThatWasMovedAsideNorItsStandInIsAnOutput) {
  table.add(heap, "/settings").was_there = true;
  table.move(heap, "/settings", "/backup", false);
  table.find("/settings")->use = Use::kWritten;
  EXPECT_FALSE(table.find("/settings")->is_output());
  EXPECT_FALSE(table.find("/backup")->is_output());
}

TEST_F(Paths, AFolderIsFollowedThroughSeveralMoves) {
  table.add(heap, "/a").was_there = true;
  table.move(heap, "/a", "/x/b", true);
  table.move(heap, "/x", "/y", true);
  EXPECT_EQ(table.moved_to("/a"), "/y/b");
  EXPECT_EQ(table.moved_to("/x"), "");
}

TEST_F(Paths, ItReadsTheSameAtAnotherAddress) {
  for (int i = 0; i < 20'000; ++i) table.add(heap, "/f" + std::to_string(i)).old_size = i;
  world::Heap& elsewhere = new_heap();
  elsewhere.copy_from(heap);
  const PathTable& seen = *elsewhere.find_root<PathTable>(world::Tenant::kFiles, &heap);
  table.find("/f7")->old_size = 0;
  EXPECT_EQ(seen.find("/f7")->old_size, 7);
  int count = 0;
  seen.for_each([&](std::string_view path, const PathEntry& e) { count += path == "/f" + std::to_string(e.old_size); });
  EXPECT_EQ(count, 20'000);
  munmap(&elsewhere, sizeof elsewhere);
}

}  // namespace
}  // namespace rankle::os
