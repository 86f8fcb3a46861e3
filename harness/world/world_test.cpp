// The world's rules, with the test playing the part of each actor in turn.
#include "world/world.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "world/text.h"

namespace rankle::world {
namespace {

using trace::FindingKind;
using trace::kSecond;

template <class T>
class Zeroed {
 public:
  Zeroed()
      : memory_(mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}
  ~Zeroed() { munmap(memory_, sizeof(T)); }
  T& operator*() const { return *static_cast<T*>(memory_); }

 private:
  void* memory_;
};

class WorldTest : public testing::Test {
 protected:
  // Starts one process with that many more threads, under a script, and takes the first searched step.
  ActorId start(int threads, std::initializer_list<trace::Turn> turns = {}, Mode mode = Mode::kGuide) {
    world.set_up().ranks = 1;
    world.set_up().max_steps = 10'000'000;
    world.next_order().mode = mode;
    world.next_order().script.turns.assign(turns);
    world.start(*knowledge_);
    for (int i = 0; i < threads; ++i) world.add_actor(0, ActorKind::kThread);
    return step({.kind = OpKind::kSpawn});
  }
  ActorId step(const Op& op = {}) {
    world.announce(op);
    return world.next();
  }
  ActorId block(ObjectId object, Nanos deadline = kForever, Timer timer = Timer::kTimeout) {
    world.block(object, deadline, timer, 0);
    return world.next();
  }
  Op lock_op(ObjectId lock) { return {.kind = OpKind::kLock, .blocked_by = kExclusive, .object = lock}; }
  ObjectId object(uint64_t name) { return world.object(ObjectKind::kMutex, 0, name); }
  void note_wait(ActorId waiter, std::initializer_list<ActorId> blockers, Hang hang = Hang::kPlain) {
    world.set_hang(waiter, hang);
    world.journal().add(Note{.kind = NoteKind::kWait, .actor = waiter});
    for (const ActorId blocker : blockers) world.journal().add(Note{.kind = NoteKind::kBlocker, .actor = blocker});
  }
  const Outcome& judge() {
    world.end(Ending::kNothingRuns);
    world.judge_hang();
    return world.state().outcome;
  }

  Zeroed<World> memory_;
  Zeroed<search::Knowledge> knowledge_;
  World& world = *memory_;
};

TEST_F(WorldTest, StartUpEndsWithTheFirstThread) {
  start(0);
  EXPECT_FALSE(world.state().searching);
  world.add_actor(0, ActorKind::kThread);
  step();
  EXPECT_TRUE(world.state().searching);
  EXPECT_EQ(world.state().last_clean_step, 1U);
}

TEST_F(WorldTest, AnActorWhoseLockIsTakenIsNotPicked) {
  start(1, {{0, 1}, {1, 2}, {0, 1}});
  world.acquire(object(1), kExclusive, 0);
  ASSERT_EQ(step(), 1U);
  ASSERT_EQ(step(lock_op(object(1))), 0U);
  EXPECT_FALSE(world.scene().can_run(1));
  world.release(object(1));
  EXPECT_TRUE(world.scene().can_run(1));
  EXPECT_EQ(world.state().preemptions, 1U);
}

TEST_F(WorldTest, AMinorStepDoesNotPassALockThatIsTaken) {
  world.next_order().index = 1;
  world.next_order().strategy = search::Strategy::kRandom;
  start(1, {{0, 1}}, Mode::kSearch);
  Op op = lock_op(object(1));
  (*knowledge_).sharing[world.scene().objects[op.object].key] = static_cast<uint32_t>(search::Sharing::kContested);
  ActorId runner = 0;
  for (int steps = 0; steps < 4; ++steps) runner = step(op);
  op.minor = true;
  ASSERT_TRUE(world.take_minor_step(op));
  world.acquire(object(1), kExclusive, 1 - runner);
  EXPECT_FALSE(world.take_minor_step(op));
}

TEST_F(WorldTest, AReplayThatCannotBeFollowedEnds) {
  start(1, {{0, 1}, {7, 1}}, Mode::kReplay);
  EXPECT_EQ(step(), kNone);
  EXPECT_EQ(world.state().outcome.ending, Ending::kLeftSchedule);
}

TEST_F(WorldTest, TimersFireInOrderAndOnlyWhenNothingElseCanRun) {
  start(2);
  ASSERT_EQ(block(kNone, 30 * kSecond), 1U);
  ASSERT_EQ(block(kNone, 10 * kSecond), 2U);
  EXPECT_EQ(world.now(), 0);
  EXPECT_EQ(block(kNone, 20 * kSecond), 1U);
  EXPECT_EQ(world.me().wake, Wake::kTimeout);
  EXPECT_EQ(block(kNone), 2U);
  EXPECT_EQ(block(kNone), 0U);
  EXPECT_EQ(world.now(), 30 * kSecond);
  EXPECT_EQ(block(kNone), kNone);
  EXPECT_EQ(world.state().outcome.ending, Ending::kNothingRuns);
}

TEST_F(WorldTest, WhichWaiterWakesIsAChoice) {
  world.next_order().script.picks.push_back({.actor = 2, .ordinal = 0, .value = 1});
  start(2);
  block(object(1));
  ASSERT_EQ(block(object(1)), 2U);
  EXPECT_TRUE(world.wake_one(object(1)));
  EXPECT_FALSE(world.scene().can_run(0));
  EXPECT_TRUE(world.scene().can_run(1));
}

TEST_F(WorldTest, PollingIsALivelockOnlyOnceNobodyElseWillWake) {
  constexpr Nanos kYear = kSecond * 86400 * 365;
  start(1);
  block(kNone, kYear, Timer::kSleep);
  const auto poll = [&] {
    ActorId next = 1;
    while (next == 1) next = block(kNone, world.now() + kSecond, Timer::kSleep);
    return next;
  };
  ASSERT_EQ(poll(), 0U);
  EXPECT_EQ(world.now(), kYear);
  block(kNone);
  EXPECT_EQ(poll(), kNone);
  EXPECT_EQ(world.state().outcome.ending, Ending::kOnlyPolling);
}

TEST_F(WorldTest, OnlyTheMembersOfACycleAreMarked) {
  start(3);
  note_wait(0, {1});
  note_wait(1, {2});
  note_wait(2, {1, 3});
  note_wait(3, {});
  EXPECT_EQ(judge().kind, FindingKind::kDeadlock);
  for (const ActorId actor : {0, 1, 2, 3}) EXPECT_EQ(world.actors()[actor].in_cycle, actor == 1 || actor == 2);
}

TEST_F(WorldTest, AWaitForTheInjectedFaultIsNoFinding) {
  start(1);
  note_wait(0, {1});
  note_wait(1, {}, Hang::kBehindFault);
  EXPECT_EQ(judge().ending, Ending::kBehindFault);
}

TEST_F(WorldTest, AnImplicitWaitIsAStallEvenBesideTheFault) {
  start(1);
  note_wait(0, {}, Hang::kImplicit);
  note_wait(1, {}, Hang::kBehindFault);
  EXPECT_EQ(judge().ending, Ending::kFinding);
  EXPECT_EQ(world.state().outcome.kind, FindingKind::kSyncStall);
}

TEST_F(WorldTest, ASignalGoesToAThreadThatDoesNotBlockIt) {
  start(1);
  EXPECT_TRUE(world.send_signal(0, kNone, {SIGTERM}));
  EXPECT_FALSE(world.send_signal(0, kNone, {SIGCHLD}));
  world.my_process().signals_handled = world.me().signals_blocked = signal_bit(SIGTERM);
  EXPECT_FALSE(world.send_signal(0, kNone, {SIGTERM}));
  EXPECT_FALSE(world.has_signal());
  block(kNone);
  EXPECT_EQ(world.take_signal(~SignalSet{0}).number, SIGTERM);
}

TEST_F(WorldTest, RestoreUndoesObjectsActorsAndTheHeap) {
  start(0);
  const ObjectId old_lock = object(1);
  world.heap().root<int>(Tenant::kGpu) = 1;
  const Zeroed<Checkpoint> checkpoint;
  world.save(*checkpoint);
  world.acquire(old_lock, kExclusive, 0);
  object(2);
  world.add_actor(0, ActorKind::kThread);
  world.heap().root<int>(Tenant::kGpu) = 2;

  world.restore(*checkpoint);
  EXPECT_EQ(object(1), old_lock);
  EXPECT_EQ(world.held(old_lock), 0);
  EXPECT_EQ(world.find_object(ObjectKind::kMutex, 0, 2), kNone);
  EXPECT_EQ(world.actors().size(), 1U);
  EXPECT_EQ(world.heap().root<int>(Tenant::kGpu), 1);
}

TEST_F(WorldTest, TheJournalKeepsTheEndOfTheOutput) {
  world.journal().print(std::string(Journal::kKeptOutput, 'a'));
  world.journal().print("end");
  const auto [older, newer] = world.journal().output();
  EXPECT_EQ(older.size() + newer.size(), Journal::kKeptOutput);
  EXPECT_EQ(newer, "end");
}

TEST(Text, WritesNumbersAndCutsOffWhatDoesNotFit) {
  EXPECT_EQ(Text("rank ", -12, " of ", UINT64_MAX).view(), "rank -12 of 18446744073709551615");
  EXPECT_EQ(Text<4>("abcdef").view(), "abc");
}

}  // namespace
}  // namespace rankle::world
