// The states of a program from which one worker can start a schedule: the checkpoint, which every schedule passes, and
// later snapshots, which those pass that begin with the same choices. They are a cache: which of them there are changes
// no run.
#pragma once

#include <list>

#include "explorer/keeper.h"
#include "explorer/scratch.h"

namespace rankle::explorer {

class Snapshots {
 public:
  struct Snapshot;

  // `budget` bounds the bytes of all but the checkpoint.
  Snapshots(protocol::Shared& shared, const Keeper& keeper, uint64_t budget);
  ~Snapshots();

  bool has_checkpoint() const { return !all_.empty(); }
  // Whether a lone process may put itself back to the checkpoint.
  bool is_clean() const;
  bool wants_more() const;

  // The processes have just frozen. Keeps their state and returns true, if it can be put back or `anyhow`.
  bool add(bool anyhow = false);
  // Lets them go on, if it was not kept.
  void thaw();

  // Puts the world and the files back as they were at the last snapshot that the world's order passes.
  void restore(bool from_checkpoint);
  // The same for the files alone, for a process that restores itself.
  void restore_files();

  // These are about the snapshot that was last added or restored.
  void fork();
  // One of its processes is gone, so it will never fork.
  bool is_dead() const;
  void drop_all_but_checkpoint();

 private:
  bool is_passed(const Snapshot& snapshot) const;
  void restore_files(const Snapshot& snapshot);
  void call(uint32_t slot);
  void drop(std::list<Snapshot>::iterator snapshot);
  void make_room();

  protocol::Shared& shared_;
  const Keeper& keeper_;
  uint64_t budget_;
  uint32_t refusals_ = 0;  // In a row.
  Attic attic_;
  std::list<Snapshot> all_;            // The checkpoint, and then from the least recently used.
  const Snapshot* current_ = nullptr;  // Its files are there, but for what the station says has changed.
};

}  // namespace rankle::explorer
