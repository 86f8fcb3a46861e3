#include "explorer/snapshots.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <fstream>

namespace rankle::explorer {
namespace {

constexpr uint32_t kMostRefusals = 4;

// It is sparse, and far larger than the machine's memory.
std::shared_ptr<world::Snapshot> map_snapshot() {
  constexpr size_t kBytes = sizeof(world::Snapshot);
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, kBytes, MADV_DONTFORK);
  madvise(memory, kBytes, MADV_NOHUGEPAGE);
  return {static_cast<world::Snapshot*>(memory), [](void* mapped) { munmap(mapped, kBytes); }};
}

// What it has written since it was forked, and its page tables, which take 8 bytes for each page.
uint64_t own_bytes(pid_t pid) {
  std::ifstream totals(fmt::format("/proc/{}/smaps_rollup", pid));
  uint64_t bytes = 0;
  for (std::string word; totals >> word;) {
    uint64_t kibibytes = 0;
    if (word == "Private_Dirty:" && totals >> kibibytes) bytes += kibibytes << 10;
    if (word == "Rss:" && totals >> kibibytes) bytes += kibibytes * 2;
  }
  return bytes;
}

std::vector<trace::Pick> past_picks(const world::Snapshot& snapshot, const world::Script& script) {
  std::vector<trace::Pick> picks;
  std::ranges::copy_if(script.picks, std::back_inserter(picks),
                       [&](const auto& pick) { return snapshot.is_past(pick); });
  return picks;
}

// In an endless turn an actor that gives way waits, and in any other it goes on.
bool begins_with(const world::Script& script, const world::Script& taken) {
  const uint32_t last = taken.turns.size() - 1;
  if (script.turns.size() <= last || !std::equal(taken.turns.begin(), &taken.turns[last], script.turns.begin()))
    return false;
  const trace::Turn& turn = script.turns[last];
  return turn.actor == taken.turns[last].actor && turn.steps >= taken.turns[last].steps &&
         turn.steps < trace::Turn::kEndless;
}

}  // namespace

struct Snapshots::Snapshot {
  uint32_t slot;
  uint64_t step;
  bool is_clean;
  FolderCopy scratch, private_files;
  std::vector<pid_t> processes;
  // The checkpoint has none of these.
  std::shared_ptr<world::Snapshot> world;
  std::vector<trace::Pick> picks;
  bool hasty = false;
  uint64_t bytes = 0;
};

Snapshots::Snapshots(protocol::Shared& shared, const Keeper& keeper, uint64_t budget)
    : shared_(shared), keeper_(keeper), budget_(budget), attic_(keeper.private_folder() + std::string(world::kAttic)) {}

Snapshots::~Snapshots() = default;

bool Snapshots::is_clean() const { return all_.front().is_clean; }
bool Snapshots::wants_more() const { return budget_ > 0 && refusals_ < kMostRefusals; }

bool Snapshots::is_dead() const {
  return current_ != nullptr && std::ranges::any_of(current_->processes, [](pid_t pid) { return kill(pid, 0) != 0; });
}

bool Snapshots::add(bool anyhow) {
  protocol::Station& station = shared_.station;
  const world::World& world = shared_.world;
  station.slots[station.next_slot].is_kept = false;
  const std::shared_ptr<world::Snapshot> copy = has_checkpoint() ? map_snapshot() : nullptr;
  if (has_checkpoint() && (copy == nullptr || !begins_with(world.order().script, world.taken()))) return false;
  refusals_ = station.declined && !anyhow ? refusals_ + 1 : 0;
  if (refusals_ > 0) return false;

  const std::string scratch = keeper_.scratch_folder(), own = keeper_.private_folder();
  Snapshot& added =
      all_.emplace_back(Snapshot{.slot = station.next_slot,
                                 .step = world.scene().step,
                                 .is_clean = world.state().stateful_processes == 0,
                                 .scratch = {scratch, {}, attic_},
                                 .private_files = {own, {scratch, own + std::string(world::kAttic)}, attic_},
                                 .world = copy});
  current_ = &added;
  station.slots[added.slot].is_kept = true;
  station.files_changed = station.private_files_changed = false;
  station.has_attic |= added.scratch.has_files() || added.private_files.has_files();
  for (const world::Process& process : world.processes()) {
    if (process.state == world::ProcessState::kRunning) added.processes.push_back(process.real_pid);
  }
  if (copy == nullptr) {
    world.save(shared_.checkpoint);
  } else {
    world.save(*copy);
    added.picks = past_picks(*copy, world.order().script);
    added.hasty = world.order().hasty;
    added.bytes = world.heap().used() + added.scratch.new_bytes() + added.private_files.new_bytes();
    for (const pid_t process : added.processes) added.bytes += own_bytes(process);
  }
  make_room();
  return true;
}

// The newest stays even if it is too large, since its processes have yet to fork.
void Snapshots::make_room() {
  uint64_t bytes = 0;
  for (const Snapshot& snapshot : all_) bytes += snapshot.bytes;
  while (all_.size() > 2 && (all_.size() >= protocol::kSlots || bytes > budget_)) {
    bytes -= std::next(all_.begin())->bytes;
    drop(std::next(all_.begin()));
  }
  if (bytes > budget_) budget_ = 0;
  uint32_t& slot = shared_.station.next_slot;
  while (std::ranges::find(all_, slot, &Snapshot::slot) != all_.end()) slot = (slot + 1) % protocol::kSlots;
}

void Snapshots::call(uint32_t slot) {
  ++shared_.station.slots[slot].calls;
  futex_wake(&shared_.station.slots[slot].calls);
}

void Snapshots::drop(std::list<Snapshot>::iterator snapshot) {
  ++shared_.station.slots[snapshot->slot].tenancy;
  call(snapshot->slot);
  if (current_ == &*snapshot) current_ = nullptr;
  all_.erase(snapshot);
}

void Snapshots::drop_all_but_checkpoint() {
  while (all_.size() > 1) drop(std::prev(all_.end()));
}

void Snapshots::fork() {
  ++shared_.station.forks;
  call(current_->slot);
}

void Snapshots::thaw() { call(shared_.station.next_slot); }

bool Snapshots::is_passed(const Snapshot& snapshot) const {
  const world::Order& order = shared_.world.order();
  return order.pooled_turns == 0 && order.hasty == snapshot.hasty && begins_with(order.script, snapshot.world->taken) &&
         past_picks(*snapshot.world, order.script) == snapshot.picks;
}

void Snapshots::restore_files() { restore_files(all_.front()); }

void Snapshots::restore_files(const Snapshot& snapshot) {
  protocol::Station& station = shared_.station;
  // What was open or mapped at the snapshot can change unannounced.
  const bool all = std::exchange(current_, &snapshot) != &snapshot || !snapshot.is_clean;
  if (std::exchange(station.files_changed, false) || all) snapshot.scratch.restore();
  if (std::exchange(station.private_files_changed, false) || all) snapshot.private_files.restore();
}

void Snapshots::restore(bool from_checkpoint) {
  auto best = all_.begin();
  for (auto other = std::next(best); other != all_.end() && !from_checkpoint; ++other) {
    if (other->step > best->step && is_passed(*other)) best = other;
  }
  restore_files(*best);
  if (best == all_.begin()) {
    shared_.world.restore(shared_.checkpoint);
  } else {
    shared_.world.restore(*best->world);
    all_.splice(all_.end(), all_, best);
  }
}

}  // namespace rankle::explorer
