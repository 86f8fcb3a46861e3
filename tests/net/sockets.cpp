// Sockets, polling and timers. Without `bad`, each behaviour also holds on the real kernel.
#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <thread>

#include "behaviours.h"

namespace {

struct Address : sockaddr_in {
  explicit Address(int port = 0, const char* host = "127.0.0.1")
      : sockaddr_in{AF_INET, htons(port), {inet_addr(host)}, {}} {}
  sockaddr* raw() { return reinterpret_cast<sockaddr*>(this); }
  socklen_t size = sizeof(sockaddr_in);
};

int bound(int type, Address& address) {
  const int fd = socket(AF_INET, type, 0);
  CHECK(bind(fd, address.raw(), address.size) == 0 && getsockname(fd, address.raw(), &address.size) == 0);
  return fd;
}

int listening(Address& address) {
  const int fd = bound(SOCK_STREAM, address);
  CHECK(listen(fd, 4) == 0);
  return fd;
}

int connected(Address address) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  return connect(fd, address.raw(), address.size) == 0 ? fd : -1;
}

long milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

int epoll_on(int fd, uint32_t events) {
  const int epoll = epoll_create1(0);
  epoll_event event{events, {}};
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
  return epoll;
}

int ready(int epoll, int timeout) {
  epoll_event event{};
  return epoll_wait(epoll, &event, 1, timeout);
}

char byte;

}  // namespace

BEHAVIOUR(echo_between_processes) {
  Address address;
  const int server = listening(address);
  if (fork() == 0) {
    const int client = connected(address);
    CHECK(write(client, "a", 1) == 1 && read(client, &byte, 1) == 1 && byte == 'b');
    _exit(0);
  }
  Address peer;
  const int fd = accept(server, peer.raw(), &peer.size);
  CHECK(peer.sin_addr.s_addr == htonl(INADDR_LOOPBACK) && peer.sin_port != 0 && peer.sin_port != address.sin_port);
  CHECK(recv(fd, &byte, 1, 0) == 1 && send(fd, "b", 1, 0) == 1 && read(fd, &byte, 1) == 0);
  int status = 0;
  CHECK(wait(&status) > 0 && status == 0);
}

BEHAVIOUR(names_and_options) {
  Address address(0, "0.0.0.0");
  const int server = listening(address);
  CHECK(bind(socket(AF_INET, SOCK_STREAM, 0), address.raw(), address.size) == -1 && errno == EADDRINUSE);
  const int client = connected(Address(ntohs(address.sin_port)));
  const int accepted = accept(server, nullptr, nullptr);
  Address own;
  Address seen;
  CHECK(getsockname(client, own.raw(), &own.size) == 0 && getpeername(accepted, seen.raw(), &seen.size) == 0);
  CHECK(own.sin_port == seen.sin_port && own.sin_addr.s_addr == seen.sin_addr.s_addr);
  int value = 1;
  socklen_t size = sizeof value;
  CHECK(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &value, size) == 0);
  CHECK(getsockopt(client, SOL_SOCKET, SO_DOMAIN, &value, &size) == 0 && value == AF_INET);
  CHECK(getsockopt(client, IPPROTO_TCP, TCP_NODELAY, &value, &size) == 0 && value == 1);
  close(server);
  CHECK(connected(address) == -1 && errno == ECONNREFUSED);
}

BEHAVIOUR(first_write_to_a_closed_peer_succeeds) {
  Address address;
  const int server = listening(address);
  const int client = connected(address);
  close(accept(server, nullptr, nullptr));
  CHECK(write(client, "a", 1) == 1);
  usleep(10'000);
  CHECK(send(client, "a", 1, MSG_NOSIGNAL) == -1 && errno == EPIPE);
}

BEHAVIOUR(large_transfer) {
  static char bytes[1 << 21];
  Address address;
  const int server = listening(address);
  std::jthread sender([&] { CHECK(write(connected(address), bytes, sizeof bytes) == sizeof bytes); });
  static char received[sizeof bytes];
  CHECK(recv(accept(server, nullptr, nullptr), received, sizeof received, MSG_WAITALL) == sizeof received);
}

BEHAVIOUR(receive_timeout) {
  Address address;
  listening(address);
  const int client = connected(address);
  const timeval timeout{0, 20'000};
  CHECK(setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
  CHECK(read(client, &byte, 1) == -1 && errno == EAGAIN);
}

BEHAVIOUR(datagrams) {
  Address a;
  Address b;
  const int first = bound(SOCK_DGRAM, a);
  const int second = bound(SOCK_DGRAM, b);
  std::jthread sender([&] { CHECK(sendto(first, "a", 1, 0, b.raw(), b.size) == 1); });
  Address from;
  CHECK(recvfrom(second, &byte, 1, 0, from.raw(), &from.size) == 1 && from.sin_port == a.sin_port);
}

BEHAVIOUR(abstract_names) {
  sockaddr_un name{AF_UNIX, "\0rankle-test"};
  auto* raw = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = offsetof(sockaddr_un, sun_path) + 12;
  const int server = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(bind(server, raw, size) == 0 && listen(server, 1) == 0);
  std::jthread client([=] { CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), raw, size) == 0); });
  CHECK(accept(server, nullptr, nullptr) >= 0);
  client.join();
  name = {};
  size = sizeof name;
  CHECK(getsockname(server, raw, &size) == 0 && std::strcmp(name.sun_path + 1, "rankle-test") == 0);
}

BEHAVIOUR(looks_up_localhost) {
  addrinfo* found = nullptr;
  CHECK(getaddrinfo("localhost", "80", nullptr, &found) == 0);
  ifaddrs* interfaces = nullptr;
  CHECK(getifaddrs(&interfaces) == 0 && interfaces != nullptr);
}

BEHAVIOUR(edge_and_level) {
  const int event = eventfd(0, 0);
  const int level = epoll_on(event, EPOLLIN);
  const int edge = epoll_on(event, EPOLLIN | EPOLLET);
  std::jthread writer([&] { eventfd_write(event, 1); });
  CHECK(ready(edge, -1) == 1 && ready(edge, 20) == 0);
  CHECK(ready(level, 0) == 1 && ready(level, 0) == 1);
}

BEHAVIOUR(poll_and_select_time_out) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  const long start = milliseconds();
  pollfd entry{ends[0], POLLIN, 0};
  CHECK(poll(&entry, 1, 20) == 0);
  fd_set set{};
  FD_SET(ends[0], &set);
  timeval timeout{0, 20'000};
  CHECK(select(ends[0] + 1, &set, nullptr, nullptr, &timeout) == 0 && !FD_ISSET(ends[0], &set));
  CHECK(milliseconds() - start >= 40);
  std::jthread writer([&] { CHECK(write(ends[1], "a", 1) == 1); });
  FD_SET(ends[0], &set);
  CHECK(select(ends[0] + 1, &set, nullptr, nullptr, nullptr) == 1 && FD_ISSET(ends[0], &set));
}

BEHAVIOUR(ppoll_unblocks_a_signal) {
  signal(SIGUSR1, [](int) { byte = 's'; });
  sigset_t blocked{};
  sigset_t open{};
  sigaddset(&blocked, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &blocked, &open);
  raise(SIGUSR1);
  CHECK(byte == 0 && ppoll(nullptr, 0, nullptr, &open) == -1 && errno == EINTR && byte == 's');
}

BEHAVIOUR(timers) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  const long start = milliseconds();
  const itimerspec every{{0, 10'000'000}, {0, 30'000'000}};
  std::jthread setter([&] { CHECK(timerfd_settime(timer, 0, &every, nullptr) == 0); });
  CHECK(ready(epoll_on(timer, EPOLLIN), -1) == 1 && milliseconds() - start >= 30);
  usleep(25'000);
  uint64_t count = 0;
  CHECK(read(timer, &count, sizeof count) == sizeof count && count >= 3);
  CHECK(read(timer, &count, sizeof count) == sizeof count && milliseconds() - start >= 60);
}

// Every schedule and every worker uses the same port.
BEHAVIOUR(connects_before_listen) {
  Address address(29'400);
  std::jthread server([=]() mutable { accept(listening(address), nullptr, nullptr); });
  while (connected(address) < 0) {
    CHECK(!bad);
    usleep(1000);
  }
}

BEHAVIOUR(both_wait_to_receive) {
  Address address;
  const int server = listening(address);
  std::jthread client([&] { CHECK(read(connected(address), &byte, 1) == 1); });
  const int fd = accept(server, nullptr, nullptr);
  CHECK(bad ? read(fd, &byte, 1) == 1 : write(fd, "a", 1) == 1);
}

// The test's own server is at $OUTSIDE_PORT and $OUTSIDE_PATH.
BEHAVIOUR(reaches_nothing_outside) {
  CHECK(connected(Address(std::atoi(std::getenv("OUTSIDE_PORT")))) == -1 && errno == ECONNREFUSED);
  sockaddr_un name{AF_UNIX, {}};
  std::strncpy(name.sun_path, std::getenv("OUTSIDE_PATH"), sizeof name.sun_path - 1);
  CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), reinterpret_cast<sockaddr*>(&name), sizeof name) == -1);
}
