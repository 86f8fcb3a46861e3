#include "watch/analysis.h"

#include <gtest/gtest.h>

#include <memory>

#include "trace/schedule.h"
#include "watch/document.h"

namespace rankle::watch {
namespace {

using trace::FindingKind;
using trace::kSecond;

// Writes a ring as the watcher would, for one thread and one stream.
class Rank {
 public:
  Rank(int rank, int size, uint32_t communicators = 1) {
    ring_->header = {kRingMagic, sizeof(Ring), 1, 1, 100 * kSecond, kSecond, 100 + rank, rank, size};
    ring_->header.communicators = communicators;
    ring_->threads[0].id = ring_->header.pid;
    for (uint32_t i = 0; i < communicators; ++i) {
      ring_->communicators[i] = {.id = i + 1, .rank = rank, .size = size, .thread = ring_->header.pid};
    }
  }

  Rank& reduce(uint8_t communicator = 0, uint64_t count = 8, Time time = 0) {
    CommunicatorRecord& record = ring_->communicators[communicator];
    record.last = ring_->operations.append({time,
                                            {},
                                            ++record.collectives,
                                            ++record.operations,
                                            count,
                                            ring_->operations.count,
                                            record.thread,
                                            -1,
                                            kFirstStream,
                                            call_id("ncclAllReduce"),
                                            communicator});
    return *this;
  }

  Rank& waits(bool by_name, Time ended_at = 0) {
    WaitRecord wait{
        0, ended_at, {}, ring_->header.pid, by_name ? call_id("cudaStreamSynchronize") : call_id("cudaFree")};
    for (uint32_t i = 0; i < ring_->header.communicators; ++i) {
      const Ticket last = ring_->communicators[i].last;
      wait.behind[wait.behind_count++] = {i, 0, by_name ? last : 0, last};
    }
    if (ended_at == 0) ring_->threads[0].wait = wait;
    if (ended_at != 0) ring_->needless_waits.append(wait);
    return *this;
  }

  void add_to(Job& job) const { read_ring({reinterpret_cast<const char*>(ring_.get()), sizeof(Ring)}, job); }

 private:
  std::unique_ptr<Ring> ring_ = std::make_unique<Ring>();
};

trace::Result result_of(const Job& job) {
  return analyse(job, [](const std::string& /*module*/, uint64_t /*address*/) { return trace::Stack(); });
}

TEST(Log, KeepsTheLastRecordsAndSkipsOneThatIsBeingWritten) {
  Log<int, 4> log{};
  for (int i = 1; i <= 10; ++i) log.append(i);
  log.slots[11 % 4].tail = 11;
  std::vector<int> kept;
  log.for_each([&](uint64_t /*number*/, int record) { kept.push_back(record); });
  EXPECT_EQ(kept, (std::vector{8, 9, 10}));
}

TEST(Analysis, NamesTheOneRankOfAThousandThatSkipped) {
  Job job;
  for (int rank = 0; rank < 1024; ++rank) {
    Rank ring(rank, 1024);
    ring.reduce().reduce();
    if (rank != 517) ring.reduce().waits(true);
    ring.add_to(job);
  }
  const trace::Finding finding = result_of(job).findings.at(0);
  EXPECT_EQ(finding.kind, FindingKind::kDeadlock);
  EXPECT_TRUE(finding.summary.ends_with("operation 3 of communicator 1; rank 517 has not issued it"))
      << finding.summary;
}

TEST(Analysis, OppositeOrdersMakeACycle) {
  Job job;
  Rank(0, 2, 2).reduce(0).reduce(1).waits(true).add_to(job);
  Rank(1, 2, 2).reduce(1).reduce(0).waits(true).add_to(job);
  const trace::Finding finding = result_of(job).findings.at(0);
  EXPECT_TRUE(finding.summary.ends_with("opposite orders")) << finding.summary;
  EXPECT_EQ(std::count_if(finding.waits.begin(), finding.waits.end(), [](auto& wait) { return wait.in_cycle; }), 2);
}

TEST(Analysis, AWaitThatEndedCountsUpToTheLateRanksArrival) {
  const auto with_peer_at = [](Time arrival) {
    Job job;
    Rank(0, 2).reduce().waits(false, 9 * kSecond).add_to(job);
    Rank(1, 2).reduce(0, 8, arrival).add_to(job);
    return result_of(job);
  };
  const trace::Stall stall = with_peer_at(5 * kSecond).findings.at(0).stalls.at(0);
  EXPECT_EQ(stall.waited, 5 * kSecond);
  EXPECT_EQ(stall.absent.at(0).rank, 1);
  EXPECT_EQ(with_peer_at(kSecond / 2).short_stalls.value().stalls.at(0).waited, kSecond / 2);
  // The peer was on time, so a long kernel made the wait long.
  EXPECT_TRUE(with_peer_at(0).findings.empty());
  EXPECT_FALSE(with_peer_at(0).short_stalls);
}

TEST(Analysis, AMissingFileIsNeverAPass) {
  Job job;
  Rank(0, 2).reduce().add_to(job);
  EXPECT_EQ(result_of(job).verdict, trace::Verdict::kInconclusive);
}

TEST(Document, ReadsPlainDataThatRefersToItself) {
  using namespace std::string_view_literals;
  // pickle.dumps(d, 2), where d = {"n": -2, "me": d}
  const Document document("\x80\x02}q\x00(X\x01\x00\x00\x00nq\x01J\xfe\xff\xff\xffX\x02\x00\x00\x00meq\x02h\x00u."sv);
  EXPECT_EQ(document.root()["me"]["me"]["n"].number, -2);
  EXPECT_EQ(document.root()["absent"]["n"].kind, Value::Kind::kNothing);
  for (const std::string_view bad :
       {"\x80\x02"sv, "\x80\x02."sv, "\x80\x02h\x07."sv, "\x80\x02N(Nu."sv, "{\"a\": "sv}) {
    EXPECT_THROW(Document{bad}, trace::UsageError);
  }
}

}  // namespace
}  // namespace rankle::watch
