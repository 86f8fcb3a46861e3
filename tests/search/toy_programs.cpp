#include "tests/search/toy.h"

namespace rankle::toy {
namespace {

constexpr uint32_t kFragmentKinds = 17;

void add_fragment(Body& body, search::Random& random, uint32_t mix_of_kinds) {
  const auto small = [&](uint32_t bound) { return static_cast<int>(random.below(bound)); };
  const int name = small(2);
  const auto access = [&]() -> Instruction {
    constexpr Do kAccesses[] = {Do::kLoad, Do::kLoad, Do::kStore, Do::kStoreSeen, Do::kAdd, Do::kCopy};
    const Do what = kAccesses[random.below(std::size(kAccesses))];
    return {what, small(2), what == Do::kCopy ? small(3) : 1 + small(3)};
  };
  // Each program keeps to a few kinds of fragment, so that those meet each other.
  uint32_t kind = random.below(kFragmentKinds);
  while ((mix_of_kinds >> kind & 1) == 0) kind = random.below(kFragmentKinds);
  const Body fragments[kFragmentKinds] = {
      {access()},
      {access(), {Do::kSkipIf, small(2), 1}, access()},
      {{Do::kLock, name}, access(), {Do::kUnlock, name}},
      {{Do::kLock, name}, {Do::kLock, 1 - name}, {Do::kUnlock, 1 - name}, {Do::kUnlock, name}},
      {{Do::kReadLock, name}, access(), {Do::kUnlock, name}},
      {{Do::kTryLock, name}, {Do::kUnlock, name}},
      {{random.one_in(2) ? Do::kLock : Do::kReadLock, name}, {Do::kSleep, 1}, {Do::kUnlock, name}},
      {{Do::kWait, 0, small(2)}, access()},
      {{random.one_in(2) ? Do::kWakeOne : Do::kWakeAll, 0, small(2)}},
      {{Do::kSleep, 1 + small(2)}, access()},
      {{Do::kChoose, 2}, {Do::kSkipIf, small(2), 1}, access()},
      {{Do::kMayDie}, access()},
      {access(), {Do::kSkipIf, small(2), 1}, {Do::kExit}},
      {access(), {Do::kFailIf, 1 + small(2)}},
      {access(), {Do::kQuiet}, random.one_in(2) ? access() : Instruction{Do::kLock, name}, {Do::kUnlock, name}},
      {{Do::kLock, name}, access()},
      random.one_in(2) ? Body{{Do::kAwait, 4 + name, 0}, access()} : Body{access(), {Do::kPost, 4 + small(2), 1}},
  };
  body.insert(body.end(), fragments[kind].begin(), fragments[kind].end());
}

}  // namespace

Program threads(const std::vector<Body>& bodies, const Body& last) {
  Program program{{{}}};
  Body main;
  for (const Body& body : bodies) {
    // Equal threads share their code, and so their sites.
    const auto same = std::find(program.bodies.begin() + 1, program.bodies.end(), body);
    main.push_back({Do::kSpawn, static_cast<int>(same - program.bodies.begin())});
    if (same == program.bodies.end()) program.bodies.push_back(body);
  }
  for (int child = 0; child < std::ssize(bodies); ++child) main.push_back({Do::kJoin, child});
  main.insert(main.end(), last.begin(), last.end());
  program.bodies[0] = main;
  return program;
}

Program random_program(uint64_t seed) {
  search::Random random(seed);
  uint32_t kinds = 0;
  for (int n = 0; n < 4; ++n) kinds |= 1U << random.below(kFragmentKinds);
  const uint32_t count = 2 + random.below(3);
  Program program{std::vector<Body>(count), 1 + random.below(count)};
  for (uint32_t fragment = 0, fragments = count + random.below(6 - count); fragment < fragments; ++fragment) {
    add_fragment(program.bodies[fragment % count], random, kinds);
  }
  for (uint32_t child = program.ranks; child < count; ++child) {
    Body& parent = program.bodies[random.below(child)];
    parent.insert(parent.begin() + (random.one_in(3) ? 1 : 0), {Do::kSpawn, static_cast<int>(child)});
    if (random.one_in(3)) parent.insert(parent.end(), {{Do::kJoin, 0}, {Do::kLoad, 0}});
  }
  return program;
}

Search explore(const Program& program, search::Strategy strategy, uint64_t seed, uint64_t schedules, uint32_t workers) {
  const auto knowledge = zeroed<search::Knowledge>();
  std::vector<std::unique_ptr<Machine>> machines;
  std::vector<search::Searcher*> searchers;
  for (uint32_t worker = 0; worker < workers; ++worker) {
    machines.push_back(std::make_unique<Machine>(program, strategy, seed, knowledge));
    searchers.push_back(&machines.back()->world().searcher());
  }
  Search result;
  search::Random dispatch(workers);
  for (uint64_t index = 1; index <= schedules;) {
    for (const uint64_t last = std::min(schedules, search::round_end(index - 1)); index <= last; ++index) {
      Machine& machine = *machines[dispatch.below(workers)];
      machine.world().next_order().index = index;
      const explorer::Run run = machine.run(world::Mode::kSearch, {}, false);
      result.trace_hashes.push_back(run.trace_hash);
      ++result.outcomes[machine.outcome()];
      if (run.ending == world::Ending::kPass) continue;
      result.failure = run;
      return result;
    }
    search::learn(*knowledge, searchers);
    result.distinct = knowledge->distinct;
    result.last_new_at = knowledge->last_new_at;
  }
  return result;
}

}  // namespace rankle::toy
