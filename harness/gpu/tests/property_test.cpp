// Random programs of streams, events and collectives give the same races and hangs as the oracle.
#include <gtest/gtest.h>

#include "gpu/copy.h"
#include "gpu/event.h"
#include "gpu/memory.h"
#include "gpu/nccl/group.h"
#include "gpu/tests/oracle.h"
#include "gpu/tests/simulator.h"
#include "gpu/wait.h"

namespace rankle::gpu::tests {
namespace {

constexpr uint64_t kCellBytes = sizeof(float);

struct Host {
  explicit Host(std::vector<nccl::CommPtr> its_comms) : comms(std::move(its_comms)) {
    Context& context = current_context();
    allocate(MemoryKind::kDevice, kCells * kCellBytes, 0, buffer);
    streams = {&legacy_stream(context), &create_stream(context, true), &create_stream(context, false),
               &create_stream(context, false)};
    for (EventPtr& event : events) event = create_event(context, false);
  }

  int perform(const Instruction& i) const {
    Stream& stream = *streams[i.stream];
    const uint64_t from = buffer + i.reads * kCellBytes;
    const uint64_t to = buffer + i.writes * kCellBytes;
    const auto issue = [&](nccl::Kind kind, nccl::Reduction reduction, int peer) {
      return nccl::add_to_group(comms[i.comm],
                                {{kind, ncclFloat, kSpan, reduction, peer}, from, to, &stream, {}, here()});
    };
    switch (i.kind) {
      case Instruction::kFill:
        return fill({{to}, {kSpan * kCellBytes}}, stream, true);
      case Instruction::kCopy:
        return copy({{to}, {from}, {kSpan * kCellBytes}}, stream, true);
      case Instruction::kRecord:
        return record(events[i.event], stream);
      case Instruction::kWait:
        return wait_event(stream, events[i.event]);
      case Instruction::kAllReduce:
        return issue(nccl::Kind::kAllReduce, nccl::Reduction::kSum, -1);
      case Instruction::kSend:
        return issue(nccl::Kind::kSend, nccl::Reduction::kNone, i.peer);
      case Instruction::kRecv:
        return issue(nccl::Kind::kRecv, nccl::Reduction::kNone, i.peer);
      case Instruction::kSyncStream:
        return synchronize(stream);
      case Instruction::kSyncEvent:
        return synchronize(*events[i.event]);
      case Instruction::kSyncDevice:
        break;
    }
    return synchronize(current_context());
  }

  std::vector<nccl::CommPtr> comms;
  uint64_t buffer = 0;
  std::array<Stream*, kStreams> streams{};
  std::array<EventPtr, kEvents> events;
};

// An instruction's call site is its index.
Ending run(const Program& program, uint64_t seed) {
  return simulate(seed, program.gpus, [&] {
    std::vector<std::vector<nccl::CommPtr>> comms(program.gpus);
    for (int comm = 0; comm < kComms; ++comm) {
      const ncclUniqueId id = nccl::make_unique_id();
      nccl::group_start();
      for (int gpu = 0; gpu < program.gpus; ++gpu) {
        nccl::init(comms[gpu].emplace_back(nccl::make_comm(*primary_context(gpu), true)), id, program.gpus, gpu);
      }
      ASSERT_EQ(nccl::group_end(), ncclSuccess);
    }
    for (int gpu = 0; gpu < program.gpus; ++gpu) {
      start_thread(gpu, [&program, gpu, mine = comms[gpu]] {
        const Host host(mine);
        for (size_t index = 0; index < program.instructions.size(); ++index) {
          if (program.instructions[index].gpu != gpu) continue;
          thread().origin.site = index;
          ASSERT_EQ(host.perform(program.instructions[index]), 0);
        }
      });
    }
  });
}

bool is_one_of(const Possibilities& possible, uint64_t cause) {
  return std::any_of(possible.races.begin(), possible.races.end(), [&](const std::pair<size_t, size_t>& race) {
    return trace::mix(0, race.first) + trace::mix(0, race.second) == cause;
  });
}

// RANKLE_GPU_PROGRAMS asks for more.
uint64_t program_count() {
  const char* count = std::getenv("RANKLE_GPU_PROGRAMS");
  return count != nullptr ? std::stoull(count) : 500;
}

TEST(RandomPrograms, HaveTheOraclesRacesAndHangs) {
  constexpr uint64_t kFewestSchedules = 8;
  constexpr uint64_t kMostSchedules = 2000;
  uint64_t racy = 0;
  uint64_t hanging = 0;
  for (uint64_t seed = 0; seed < program_count(); ++seed) {
    const Program program = random_program(seed);
    SCOPED_TRACE("program " + std::to_string(seed) + "\n" + to_string(program));
    const Possibilities possible = explore(program);
    const bool can_race = !possible.races.empty();
    // A race ends its schedule, so it may hide a hang.
    bool missing = can_race || possible.can_hang;
    for (uint64_t schedule = 0; schedule < (missing ? kMostSchedules : kFewestSchedules); ++schedule) {
      const Ending ending = run(program, schedule);
      const bool races = ending.finding == trace::FindingKind::kStreamRace;
      ASSERT_TRUE(!races || is_one_of(possible, ending.cause)) << ending.summary;
      ASSERT_TRUE(!ending.hangs || possible.can_hang) << ending.summary;
      ASSERT_TRUE(races || ending.hangs || !ending.finding.has_value()) << ending.summary;
      missing &= !(can_race ? races : ending.hangs);
    }
    ASSERT_FALSE(missing) << (can_race ? "no schedule has the race" : "no schedule hangs");
    racy += can_race ? 1 : 0;
    hanging += !can_race && possible.can_hang ? 1 : 0;
  }
  // Each verdict is common, so the comparison means something.
  for (const uint64_t count : {racy, hanging, program_count() - racy - hanging}) EXPECT_GT(count, program_count() / 10);
  std::printf("%lu programs: %lu race, %lu hang\n", program_count(), racy, hanging);
}

}  // namespace
}  // namespace rankle::gpu::tests
