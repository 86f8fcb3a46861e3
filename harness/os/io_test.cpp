// The rules of descriptors and channels. tests/net/test_like_linux.py compares them with the kernel's.
#include "os/io.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <string>

#include "os/counter.h"
#include "os/epoll.h"

namespace rankle::os {
namespace {

class IoTest : public testing::Test {
 protected:
  void TearDown() override { munmap(&heap, sizeof heap); }

  Description& open(int fd, Channel* channel, int flags = O_RDWR, ProcessId process = 0) {
    io.install(process, fd, &io.open(channel, flags));
    return *io.find(process, fd);
  }
  Socket& socket(int fd, int family, int type) { return *open(fd, &io.make<Socket>(io, family, type)).as<Socket>(); }
  // Calls `transfer` with a cursor on `bytes`.
  template <class Transfer>
  static long with(std::string bytes, const Transfer& transfer) {
    const iovec part{bytes.data(), bytes.size()};
    Cursor cursor({&part, 1});
    return transfer(cursor);
  }
  static long write(const Description& end, const std::string& bytes) {
    return with(bytes, [&](Cursor& cursor) { return end.as<Pipe>()->write(end, cursor); });
  }
  static long read(const Description& end, size_t size) {
    return with(std::string(size, ' '), [&](Cursor& cursor) { return end.as<Pipe>()->read(end, cursor); });
  }
  static long send(Socket& from, const std::string& bytes, Envelope envelope = {}) {
    return with(bytes, [&](Cursor& cursor) { return from.send(cursor, envelope); });
  }
  static long receive(Socket& to, size_t size) {
    Envelope envelope;
    return with(std::string(size, ' '), [&](Cursor& cursor) { return to.receive(cursor, envelope); });
  }
  static Name at(uint32_t host, uint16_t port) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(host)}};
    Name name;
    read_name(AF_INET, &address, sizeof address, name);
    return name;
  }
  // The client is descriptor 1, and the server's end 2.
  std::pair<Socket&, Socket&> connect_over_tcp() {
    Socket &listener = socket(0, AF_INET, SOCK_STREAM), &client = socket(1, AF_INET, SOCK_STREAM);
    listener.bind(at(INADDR_ANY, 80));
    listener.listen(1, 0);
    EXPECT_EQ(client.connect(at(INADDR_LOOPBACK, 80), 0), 0);
    return {client, *open(2, listener.accept()).as<Socket>()};
  }
  static FileLock range(ProcessId process, int type, int64_t first, int64_t last) {
    return {.file = 7, .process = process, .type = type, .first = first, .last = last};
  }

  world::Heap& heap = *static_cast<world::Heap*>(
      mmap(nullptr, sizeof(world::Heap), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  Io& io = heap.root<Io>(world::Tenant::kIo, heap);
};

TEST_F(IoTest, APipeEndsWhenEveryCopyOfItsWriterIsClosed) {
  const Description& reader = open(3, &io.pipe(1), O_RDONLY);
  open(4, &io.pipe(1), O_WRONLY);
  io.fork(0, 1);
  io.close(0, 4);
  EXPECT_EQ(read(reader, 1), -EAGAIN);
  io.exit(1);
  EXPECT_EQ(readiness(reader), POLLHUP);
  EXPECT_EQ(read(reader, 1), 0);
}

TEST_F(IoTest, ACallInProgressKeepsItsChannelOpenUntilItsProcessEnds) {
  const Description& writer = open(4, &io.pipe(1), O_WRONLY);
  io.hold(1, open(3, &io.pipe(1), O_RDONLY, 1));
  io.close(1, 3);
  EXPECT_EQ(write(writer, "x"), 1);
  io.exit(1);
  EXPECT_EQ(write(writer, "x"), -EPIPE);
}

TEST_F(IoTest, ASmallWriteToAPipeIsWholeOrNothing) {
  const Description& pipe = open(3, &io.pipe(1));
  EXPECT_EQ(write(pipe, std::string(65'535, 'x')), 65'535);
  EXPECT_EQ(write(pipe, std::string(4096, 'x')), -EAGAIN);
  EXPECT_EQ(read(pipe, 4096), 4096);
  EXPECT_EQ(write(pipe, std::string(8192, 'x')), 4096);
}

TEST_F(IoTest, TcpHearsOfAClosedPeerOnlyAfterAWrite) {
  Socket& client = connect_over_tcp().first;
  io.close(0, 2);
  EXPECT_EQ(client.readiness() & (POLLRDHUP | POLLHUP), POLLRDHUP);
  EXPECT_EQ(send(client, "x"), 1);
  EXPECT_EQ(send(client, "x"), -EPIPE);
}

TEST_F(IoTest, ClosingWithUnreadBytesResetsThePeer) {
  auto [client, server] = connect_over_tcp();
  send(client, "unread");
  send(server, "last words");
  io.close(0, 2);
  EXPECT_EQ(receive(client, 100), 10);
  EXPECT_EQ(receive(client, 100), -ECONNRESET);
  EXPECT_EQ(receive(client, 100), 0);
}

TEST_F(IoTest, AFullSocketTakesMoreOnceItIsRead) {
  auto [client, server] = connect_over_tcp();
  const long room = send(client, std::string(8 << 20, 'x'));
  EXPECT_LT(room, 8 << 20);
  EXPECT_EQ(send(client, "x"), -EAGAIN);
  EXPECT_EQ(client.readiness() & POLLOUT, 0);
  EXPECT_EQ(receive(server, room), room);
  EXPECT_NE(client.readiness() & POLLOUT, 0);
}

TEST_F(IoTest, APortBelongsToOneAddressOrToAll) {
  EXPECT_EQ(socket(0, AF_INET, SOCK_STREAM).bind(at(INADDR_LOOPBACK, 80)), 0);
  EXPECT_EQ(socket(1, AF_INET, SOCK_STREAM).bind(at(INADDR_LOOPBACK + 1, 80)), 0);
  EXPECT_EQ(socket(2, AF_INET, SOCK_DGRAM).bind(at(INADDR_ANY, 80)), 0);
  EXPECT_EQ(socket(3, AF_INET, SOCK_STREAM).bind(at(INADDR_ANY, 80)), -EADDRINUSE);
  EXPECT_EQ(socket(4, AF_INET, SOCK_STREAM).connect(at(INADDR_LOOPBACK, 80), 0), -ECONNREFUSED);
}

TEST_F(IoTest, ADescriptorInFlightStaysOpenUntilItsSocketIsClosed) {
  const Description& reader = open(3, &io.pipe(1), O_RDONLY);
  Socket& sender = socket(0, AF_UNIX, SOCK_STREAM);
  Socket::join(sender, socket(1, AF_UNIX, SOCK_STREAM), 0);
  Description& writer = io.open(&io.pipe(1), O_WRONLY);
  ++writer.references;
  auto& parcels = io.make<Parcels>();
  parcels.push_back({&writer, 1});
  send(sender, "x", {.parcels = &parcels});
  EXPECT_EQ(readiness(reader), 0);
  io.close(0, 1);
  EXPECT_EQ(readiness(reader), POLLHUP);
}

TEST_F(IoTest, LevelTriggeredEntriesTakeTurnsAndEdgesComeOnce) {
  Epoll& epoll = *open(0, &io.make<Epoll>(io)).as<Epoll>();
  for (const int fd : {1, 2, 3}) {
    Description& counter = open(fd, &io.make<Counter>(io, 1U, false));
    epoll.change(EPOLL_CTL_ADD, fd, counter, {fd == 2 ? EPOLLIN | EPOLLET : EPOLLIN, {.fd = fd}});
  }
  std::string order;
  for (epoll_event event{}; order.size() < 6 && epoll.take_events({&event, 1}) == 1;)
    order += std::to_string(event.data.fd);
  EXPECT_EQ(order, "123131");
  io.close(0, 1);
  io.close(0, 3);
  EXPECT_EQ(epoll.readiness(), 0);
}

TEST_F(IoTest, ATimerCountsTheExpirationsThatNobodyRead) {
  Timer& timer = io.make_timer(CLOCK_MONOTONIC);
  timer.set(10, 5);
  EXPECT_EQ(io.fire_timers(9), 10);
  EXPECT_EQ(timer.readiness(), 0);
  io.fire_timers(21);
  EXPECT_EQ(timer.readiness(), POLLIN);
  EXPECT_EQ(timer.take(21), 3);
  EXPECT_EQ(io.fire_timers(21), 25);
}

TEST_F(IoTest, UnlockingTheMiddleOfARangeLeavesBothEnds) {
  FileLocks& locks = io.locks();
  locks.change(range(0, F_WRLCK, 0, 9));
  locks.change(range(0, F_UNLCK, 3, 5));
  EXPECT_EQ(locks.change(range(1, F_RDLCK, 3, 5)), 0);
  EXPECT_EQ(locks.obstacle(range(1, F_RDLCK, 0, 9))->last, 2);
  EXPECT_EQ(locks.obstacle(range(1, F_RDLCK, 4, 9))->first, 6);
}

TEST_F(IoTest, ClosingAnyDescriptorDropsRecordLocksButOnlyTheLastDropsAFlock) {
  Description& file = open(3, nullptr);
  file.file = 7;
  io.install(0, 4, &file);
  const FileLock rival{.file = 7, .is_flock = true, .type = F_RDLCK};
  io.locks().change({.file = 7, .description = &file, .is_flock = true, .type = F_WRLCK});
  io.locks().change(range(0, F_WRLCK, 0, 0));
  io.close(0, 4);
  EXPECT_EQ(io.locks().obstacle(range(1, F_WRLCK, 0, 0)), nullptr);
  EXPECT_NE(io.locks().obstacle(rival), nullptr);
  io.close(0, 3);
  EXPECT_EQ(io.locks().obstacle(rival), nullptr);
}

TEST_F(IoTest, WaitingInACycleOfRecordLocksIsRefused) {
  FileLocks& locks = io.locks();
  locks.change(range(0, F_WRLCK, 0, 0));
  locks.change(range(1, F_WRLCK, 1, 1));
  EXPECT_EQ(locks.start_waiting(range(0, F_WRLCK, 1, 1)), 0);
  EXPECT_EQ(locks.start_waiting(range(1, F_WRLCK, 0, 0)), -EDEADLK);
}

}  // namespace
}  // namespace rankle::os
