// The rules for NCCL, and the faults.
#include <fcntl.h>

#include <string>

#include "gpu_test.h"

ncclUniqueId new_id() {
  ncclUniqueId id{};
  OK(ncclGetUniqueId(&id));
  return id;
}

// Under --ranks: this process's rank of a new communicator.
Rank join_processes(const char* name = "id") {
  const int rank = std::atoi(std::getenv("RANK"));
  const std::string path = std::string(std::getenv("TMPDIR")) + "/" + name;
  ncclUniqueId id = new_id();
  if (rank == 0) CHECK(write(open(path.c_str(), O_WRONLY | O_CREAT, 0600), &id, sizeof id) == sizeof id);
  while (read(open(path.c_str(), O_RDONLY), &id, sizeof id) != sizeof id) usleep(1000);
  ncclComm_t comm = nullptr;
  OK(cudaSetDevice(rank));
  OK(ncclCommInitRank(&comm, std::atoi(std::getenv("WORLD_SIZE")), id, rank));
  return {rank, comm, new_stream(), on_device(static_cast<float>(rank + 1))};
}

// Waits as a careful program does: it gives up after an error or a minute.
bool finishes(const Rank& r) {
  ncclResult_t error = ncclSuccess;
  for (int second = 0; second < 60 && error == ncclSuccess; ++second) {
    sleep(1);
    if (cudaStreamQuery(r.stream) == cudaSuccess) return true;
    OK(ncclCommGetAsyncError(r.comm, &error));
  }
  OK(ncclCommAbort(r.comm));
  OK(cudaStreamSynchronize(r.stream));
  return false;
}

BEHAVIOUR(collective_results) {
  Ranks(3).on_their_threads([](const Rank& r) {
    const float base = 10.0F * static_cast<float>(r.rank + 1);
    const float mine[] = {base, base + 1, base + 2};
    const auto column = static_cast<float>(r.rank);
    float* out = r.data + 8;
    OK(cudaMemcpyAsync(r.data, mine, sizeof mine, cudaMemcpyDefault, r.stream));
    const auto gives = [&](ncclResult_t result, const std::vector<float>& expected) {
      std::vector<float> got(expected.size() + 1, -1);
      OK(cudaMemcpyAsync(got.data(), out, got.size() * sizeof(float), cudaMemcpyDefault, r.stream));
      OK(cudaMemsetAsync(out, 0, 4 * sizeof(float), r.stream));
      return result == ncclSuccess && got.back() == 0 && std::equal(expected.begin(), expected.end(), got.begin());
    };
    const auto at_root = [&](const std::vector<float>& values) { return r.rank == 2 ? values : std::vector<float>(); };
    OK(cudaMemsetAsync(out, 0, 4 * sizeof(float), r.stream));
    CHECK(gives(ncclAllReduce(r.data, out, 2, ncclFloat, ncclSum, r.comm, r.stream), {60, 63}));
    CHECK(gives(ncclBroadcast(r.data, out, 2, ncclFloat, 1, r.comm, r.stream), {20, 21}));
    CHECK(gives(ncclReduce(r.data, out, 2, ncclFloat, ncclMax, 2, r.comm, r.stream), at_root({30, 31})));
    CHECK(gives(ncclAllGather(r.data, out, 1, ncclFloat, r.comm, r.stream), {10, 20, 30}));
    CHECK(gives(ncclReduceScatter(r.data, out, 1, ncclFloat, ncclSum, r.comm, r.stream), {60 + 3 * column}));
    CHECK(gives(ncclAlltoAll(r.data, out, 1, ncclFloat, r.comm, r.stream), {10 + column, 20 + column, 30 + column}));
    CHECK(gives(ncclGather(r.data, out, 1, ncclFloat, 2, r.comm, r.stream), at_root({10, 20, 30})));
    CHECK(gives(ncclScatter(r.data, out, 1, ncclFloat, 0, r.comm, r.stream), {10 + column}));
    ncclRedOp_t weighted{};
    float weight = column;
    OK(ncclRedOpCreatePreMulSum(&weighted, &weight, ncclFloat, ncclScalarHostImmediate, r.comm));
    CHECK(gives(ncclAllReduce(r.data, out, 1, ncclFloat, weighted, r.comm, r.stream), {80}));
    OK(ncclRedOpDestroy(weighted, r.comm));
    CHECK(ncclAllReduce(r.data, out, 1, ncclFloat, weighted, r.comm, r.stream) == ncclInvalidArgument);
    OK(ncclCommDestroy(r.comm));
  });
}

template <class T>
void check_reductions(const Ranks& ranks, ncclDataType_t type) {
  constexpr float kExpected[] = {8, 12, 6, 2, 4};  // By ncclRedOp_t.
  for (int op = 0; op < ncclNumOps; ++op) {
    ranks.in_a_group([&](const Rank& r) {
      const T mine = static_cast<T>(r.rank == 0 ? 2.0F : 6.0F);
      OK(cudaMemcpyAsync(r.data, &mine, sizeof mine, cudaMemcpyDefault, r.stream));
      OK(ncclAllReduce(r.data, r.data, 1, type, static_cast<ncclRedOp_t>(op), r.comm, r.stream));
    });
    CHECK(static_cast<float>(value_at(reinterpret_cast<T*>(ranks[1].data), ranks[1].stream)) == kExpected[op]);
  }
}

BEHAVIOUR(types_and_reductions) {
  const Ranks ranks;
  check_reductions<int8_t>(ranks, ncclInt8);
  check_reductions<uint8_t>(ranks, ncclUint8);
  check_reductions<int32_t>(ranks, ncclInt32);
  check_reductions<uint32_t>(ranks, ncclUint32);
  check_reductions<int64_t>(ranks, ncclInt64);
  check_reductions<uint64_t>(ranks, ncclUint64);
  check_reductions<__half>(ranks, ncclFloat16);
  check_reductions<float>(ranks, ncclFloat32);
  check_reductions<double>(ranks, ncclFloat64);
  check_reductions<__nv_bfloat16>(ranks, ncclBfloat16);
  for (const ncclDataType_t type : {ncclFloat8e4m3, ncclFloat8e5m2}) {
    const Rank& first = ranks[0];
    CHECK(ncclAllReduce(first.data, first.data, 1, type, ncclSum, first.comm, first.stream) == ncclInvalidArgument);
    ranks.in_a_group([&](const Rank& r) { OK(ncclAllGather(r.data, r.data + 1, 1, type, r.comm, r.stream)); });
  }
}

BEHAVIOUR(init_blocks) {
  const ncclUniqueId id = new_id();
  ncclComm_t comms[2];
  if (!bad) OK(ncclGroupStart());
  for (int rank : {0, 1}) OK(cudaSetDevice(rank), ncclCommInitRank(&comms[rank], 2, id, rank));
  OK(ncclGroupEnd());
}

BEHAVIOUR(split) {
  Ranks(4).on_their_threads([&](const Rank& r) {
    Rank half = r;
    int size = 0;
    if (r.rank == 3 && bad) return;
    OK(ncclCommSplit(r.comm, r.rank == 3 ? NCCL_SPLIT_NOCOLOR : r.rank % 2, -r.rank, &half.comm, nullptr));
    CHECK((half.comm == nullptr) == (r.rank == 3));
    if (r.rank == 3) return;
    OK(ncclCommCount(half.comm, &size), ncclCommUserRank(half.comm, &half.rank), half.all_reduce());
    CHECK(size == (r.rank == 1 ? 1 : 2) && half.rank == (r.rank == 0 ? 1 : 0) && half.first() == (r.rank == 1 ? 2 : 4));
  });
}

BEHAVIOUR(shrink) {
  Ranks(3).connect().on_their_threads([&](const Rank& r) {
    int lost = 1;
    Rank survivor = r;
    if (r.rank == lost) return;
    OK(ncclAllReduce(r.data + 1, r.data + 1, 1, ncclFloat, ncclSum, r.comm, r.stream));
    OK(ncclCommShrink(r.comm, &lost, 1, &survivor.comm, nullptr, NCCL_SHRINK_ABORT));
    OK(survivor.all_reduce());
    CHECK(survivor.first() == 4);
  });
}

BEHAVIOUR(two_ranks_on_one_device) {
  const ncclUniqueId id = new_id();
  on_threads(2, [&](int rank) {
    ncclComm_t comm = nullptr;
    CHECK(ncclCommInitRank(&comm, 2, id, rank) == ncclInvalidUsage);
  });
}

BEHAVIOUR(groups) {
  Ranks().on_their_threads([&](const Rank& r) {
    constexpr size_t kLarge = Ranks::kRoom;
    Rank receiver{r.rank, r.comm, new_stream(), on_device(0, kLarge)};
    if (!bad) OK(ncclGroupStart(), ncclGroupStart());
    OK(r.send(1 - r.rank, kLarge));
    OK(ncclGroupEnd(), cudaStreamQuery(r.stream));
    OK(receiver.receive(1 - r.rank, kLarge));
    OK(ncclGroupEnd());
    CHECK(receiver.first() == static_cast<float>(2 - r.rank));
    ncclComm_t other = nullptr;
    OK(ncclGroupStart(), r.all_reduce(), ncclCommInitRank(&other, 1, new_id(), 0));
    CHECK(ncclGroupEnd() == ncclInvalidUsage && ncclGroupEnd() == ncclInvalidUsage);
  });
}

BEHAVIOUR(first_collective_blocks) {
  const Ranks ranks;
  if (!bad) ranks.connect();
  for (const Rank& r : ranks) OK(r.all_reduce());
  CHECK(ranks[0].first() == 3);
}

BEHAVIOUR(without_runtime_connect) {
  OK(setenv("NCCL_RUNTIME_CONNECT", "0", 1));
  first_collective_blocks(true);
}

BEHAVIOUR(first_send_blocks) {
  const Ranks ranks;
  const int sender = bad ? 1 : 0;
  ranks.connect().in_a_group(
      [&](const Rank& r) { OK(r.rank == sender ? r.send(1 - r.rank, 1) : r.receive(1 - r.rank, 1)); });
  OK(ranks[0].send(1, 1));
  OK(ranks[1].receive(0, 1));
}

BEHAVIOUR(gather_connects_as_sends_do) {
  const Ranks ranks;
  const auto gather = [](const Rank& r) { OK(ncclGather(r.data, r.data + 1, 1, ncclFloat, 0, r.comm, r.stream)); };
  const int sender = bad ? 0 : 1;
  ranks.connect().in_a_group(
      [&](const Rank& r) { OK(r.rank == sender ? r.send(1 - r.rank, 1) : r.receive(sender, 1)); });
  for (const Rank& r : ranks) gather(r);
  CHECK(value_at(ranks[0].data + 2, ranks[0].stream) == 2);
}

// Rank 1 calls the broadcast only once rank 0's call has returned.
BEHAVIOUR(later_algorithms_connect) {
  if (!bad) OK(setenv("NCCL_ALGO", "Ring", 1));
  const Rank r = join_processes();
  const std::string sign = std::string(std::getenv("TMPDIR")) + "/called";
  OK(r.all_reduce());
  while (r.rank == 1 && access(sign.c_str(), F_OK) != 0) sleep(1);
  OK(ncclBcast(r.data, kCount, ncclFloat, 0, r.comm, r.stream));
  CHECK(creat(sign.c_str(), 0600) >= 0 && r.first() == 3);
}

BEHAVIOUR(windows) {
  Ranks().on_their_threads([&](const Rank& r) {
    void* buffer = nullptr;
    ncclWindow_t window = nullptr;
    OK(ncclMemAlloc(&buffer, 8192));
    const auto open = [&](void* at) {
      return ncclCommWindowRegister(r.comm, at, 4096, &window, NCCL_WIN_COLL_SYMMETRIC);
    };
    CHECK(open(r.data) == ncclUnhandledCudaError && open(static_cast<char*>(buffer) + 8) == ncclInvalidArgument);
    if (bad && r.rank == 1) return;
    OK(open(buffer), ncclAllReduce(r.data, buffer, 1, ncclFloat, ncclSum, r.comm, r.stream));
    CHECK(value_at(static_cast<float*>(buffer), r.stream) == 3);
    OK(ncclCommWindowDeregister(r.comm, window), ncclMemFree(buffer));
  });
}

BEHAVIOUR(use_after_destroy) {
  const Ranks ranks(1);
  int size = 0;
  if (bad) OK(ncclCommDestroy(ranks[0].comm));
  ncclCommCount(ranks[0].comm, &size);
}

BEHAVIOUR(poll_during_an_abort) {
  const Ranks ranks(1);
  ncclResult_t error = ncclSuccess;
  on_threads(bad ? 2 : 1, [&](int thread) {
    OK(thread == 0 ? ncclCommAbort(ranks[0].comm) : ncclCommGetAsyncError(ranks[0].comm, &error));
  });
}

BEHAVIOUR(collectives_match_by_order) {
  Ranks().on_their_threads([&](const Rank& r) {
    if (r.rank == 0) OK(r.all_reduce(0), ncclGroupStart());
    for (const size_t count : {1, 2}) {
      const size_t mine = bad && r.rank == 1 ? 3 - count : count;
      OK(ncclAllReduce(r.data + 2 * mine, r.data + 2 * mine, mine, ncclFloat, ncclSum, r.comm, new_stream()));
    }
    if (r.rank == 0) OK(ncclGroupEnd());
    OK(cudaDeviceSynchronize());
  });
}

void reduce_with(ncclDataType_t type, ncclRedOp_t op, int root) {
  Ranks().in_a_group([&](const Rank& r) {
    const bool odd = r.rank == 1;
    OK(ncclReduce(r.data, r.data, 1, odd ? type : ncclFloat, odd ? op : ncclSum, odd ? root : 0, r.comm, r.stream));
  });
}
BEHAVIOUR(type_mismatch) { reduce_with(bad ? ncclInt32 : ncclFloat, ncclSum, 0); }
BEHAVIOUR(reduction_mismatch) { reduce_with(ncclFloat, bad ? ncclMax : ncclSum, 0); }
BEHAVIOUR(root_mismatch) { reduce_with(ncclFloat, ncclSum, bad ? 1 : 0); }

BEHAVIOUR(missing_call) {
  Ranks().connect().on_their_threads([&](const Rank& r) {
    if (r.rank == 0 || !bad) OK(r.all_reduce(), cudaStreamSynchronize(r.stream));
  });
}

BEHAVIOUR(sends_match_by_order) {
  Ranks().on_their_threads([&](const Rank& r) {
    for (const size_t count : {1, 2}) OK(r.rank == 0 ? r.send(1, count) : r.receive(0, bad ? 1 : count));
    CHECK(r.send(r.rank) == ncclInvalidUsage);
    OK(ncclGroupStart(), r.send(r.rank, 1), ncclRecv(r.data + 9, 1, ncclFloat, r.rank, r.comm, r.stream));
    OK(ncclGroupEnd());
    CHECK(value_at(r.data + 9, r.stream) == 1);
  });
}

BEHAVIOUR(broadcast_is_no_barrier) {
  const Ranks ranks;
  float* shared = pinned();
  OK(cudaMemsetAsync(shared, 0, kBytes, ranks[1].stream));
  OK(ncclGroupStart());
  for (const Rank& r : ranks) OK(ncclBcast(r.data, Ranks::kRoom, ncclFloat, bad ? 0 : 1, r.comm, r.stream));
  OK(ncclGroupEnd());
  OK(cudaMemsetAsync(shared, 0, kBytes, ranks[0].stream));
  OK(cudaStreamSynchronize(ranks[0].stream));
}

void send_ahead(int sends, size_t count) {
  const Ranks ranks;
  ranks.in_a_group([](const Rank& r) { OK(r.rank == 0 ? r.send(1) : r.receive(0)); });
  for (int send = 0; send < sends; ++send) OK(ranks[0].send(1, count));
  OK(cudaStreamSynchronize(ranks[0].stream));
  for (int send = 0; send < sends; ++send) OK(ranks[1].receive(0, count));
  CHECK(ranks[1].first() == 1);
}
BEHAVIOUR(small_sends_are_buffered) { send_ahead(1, bad ? 4097 : 4096); }
BEHAVIOUR(eight_sends_are_buffered) { send_ahead(bad ? 9 : 8, 1); }

BEHAVIOUR(one_communicator_on_two_streams) {
  Ranks().on_their_threads([](const Rank& r) {
    const Rank second{r.rank, r.comm, new_stream(), r.data};
    OK(r.all_reduce(), second.all_reduce());
    CHECK(second.first() == 6);
  });
}

BEHAVIOUR(two_communicators) {
  const Ranks both[] = {Ranks().connect(), Ranks().connect()};
  both[0].on_their_threads([&](const Rank& r) {
    const int first = bad ? r.rank : 0;
    for (const int which : {first, 1 - first}) OK(both[which][r.rank].all_reduce());
    for (const Ranks& ranks : both) CHECK(ranks[r.rank].first() == 3);
  });
}

BEHAVIOUR(implicit_launch_order) {
  OK(setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 1));
  two_communicators(false);
  const Ranks a(1), b(1);
  keep_busy_for_a_minute(a[0].stream);
  OK(a[0].all_reduce(), b[0].all_reduce());
  CHECK(takes_long([&] { b[0].first(); }));
}

BEHAVIOUR(finalize) {
  const Ranks ranks;
  keep_busy_for_a_minute(ranks.connect()[0].stream);
  OK(ncclGroupStart(), ranks[0].all_reduce(), ranks[1].all_reduce());
  OK(ncclGroupEnd());
  CHECK(takes_long([&] { OK(ncclCommFinalize(ranks[0].comm)); }));
  CHECK(ranks[0].all_reduce() == ncclInvalidArgument);
  for (const Rank& r : ranks) OK(ncclCommDestroy(r.comm));
}

BEHAVIOUR(last_destroy_drains) {
  const Ranks ranks;
  const Unfinished collective;
  OK(ncclCommDestroy(ranks[0].comm));
  if (bad) OK(ncclCommDestroy(ranks[1].comm));
}

BEHAVIOUR(destroy_waits_for_processes) {
  const Rank both[] = {join_processes("a"), join_processes("b")};
  for (const Rank& r : both) CHECK(r.all_reduce() == ncclSuccess && r.first() == 3);
  const int first = bad ? both[0].rank : 0;
  for (const int which : {first, 1 - first}) OK(ncclCommDestroy(both[which].comm));
}

BEHAVIOUR(destroy_after_a_peer_has_gone) {
  const Rank r = join_processes();
  CHECK(r.all_reduce() == ncclSuccess && r.first() == 3);
  if (r.rank == 0) CHECK(takes_long([&] { OK(ncclCommDestroy(r.comm)); }));
  if (r.rank == 1) sleep(60);
}

BEHAVIOUR(abort_ends_operations) {
  const Ranks ranks(3);
  OK(ranks.connect()[0].all_reduce(), ranks[1].all_reduce());
  OK(ncclCommAbort(ranks[0].comm));
  OK(cudaStreamSynchronize(ranks[bad ? 1 : 0].stream));
}

BEHAVIOUR(abort_behind_another_communicator) {
  const Ranks idle, busy;
  OK(busy.connect()[0].all_reduce());
  if (!bad) OK(ncclGroupStart());
  for (const Ranks* ranks : {&idle, &busy}) OK(ncclCommAbort(ranks->at(0).comm), ncclCommAbort(ranks->at(1).comm));
  OK(ncclGroupEnd());
}

BEHAVIOUR(non_blocking) {
  const ncclUniqueId id = new_id();
  on_threads(2, [&](int rank) {
    OK(cudaSetDevice(rank));
    Rank r{rank, nullptr, new_stream(), on_device(1)};
    const auto settle = [&] {
      ncclResult_t state = ncclInProgress;
      for (; state == ncclInProgress; usleep(100'000)) OK(ncclCommGetAsyncError(r.comm, &state));
      OK(state);
    };
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    if (rank == 1) sleep(1);
    CHECK(ncclCommInitRankConfig(&r.comm, 2, id, rank, &config) == ncclInProgress);
    if (rank == 0) CHECK(r.all_reduce() == ncclInvalidArgument);
    settle();
    if (rank == 1) sleep(1);
    CHECK(r.all_reduce() == ncclInProgress);
    if (!bad) settle();
    CHECK(r.first() == 2);
    CHECK(ncclCommFinalize(r.comm) == ncclInProgress);
    settle();
    OK(ncclCommDestroy(r.comm));
  });
}

BEHAVIOUR(abort_during_init) {
  ncclComm_t comm = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  CHECK(ncclCommInitRankConfig(&comm, 2, new_id(), 0, &config) == ncclInProgress);
  OK(ncclCommAbort(comm));
}

// Three operations; the program says which one it gave up on.
void train(const Rank& r, bool carefully) {
  for (int step = 1; step <= 3; ++step) {
    OK(step == 2 ? ncclBcast(r.data, kCount, ncclFloat, 0, r.comm, r.stream) : r.all_reduce());
    if (carefully && !finishes(r)) {
      const char* expected = std::getenv("FAILS_AT");
      CHECK(expected == nullptr || std::atoi(expected) == step);
      return;
    }
    OK(cudaStreamSynchronize(r.stream));
  }
  CHECK(std::getenv("FAILS_AT") == nullptr);
  OK(ncclCommDestroy(r.comm));
}

BEHAVIOUR(train_on_threads) {
  Ranks().on_their_threads([&](const Rank& r) { train(r, !bad); });
}
BEHAVIOUR(train_on_processes) { train(join_processes(), !bad); }

BEHAVIOUR(synchronize_after_each_step) {
  Ranks().on_their_threads([&](const Rank& r) {
    for (int step = 0; step < 3; ++step)
      OK(r.all_reduce(), (bad && step == 2 ? cudaDeviceSynchronize() : cudaStreamSynchronize(r.stream)));
  });
}

BEHAVIOUR(relies_on_an_error_from_a_dead_peer) {
  const Rank r = join_processes();
  OK(r.all_reduce());
  for (ncclResult_t error = ncclSuccess; error == ncclSuccess && cudaStreamQuery(r.stream) != cudaSuccess;
       usleep(1000)) {
    OK(ncclCommGetAsyncError(r.comm, &error));
    CHECK(!bad || error == ncclSuccess);
  }
}
