// Ways between processes. The correct form of each must hold on plain Linux too.
#include <fcntl.h>
#include <mqueue.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <string>
#include <thread>

#include "behaviours.h"

template <class Body>
static pid_t start_child(const Body& body) {
  const pid_t child = fork();
  if (child == 0) body(), _exit(0);
  return child;
}

static void await_success(pid_t child) {
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

BEHAVIOUR(segment_guarded_by_a_semaphore) {
  const int segment = shmget(IPC_PRIVATE, 4096, 0600), set = semget(IPC_PRIVATE, 1, 0600);
  auto* total = static_cast<int*>(shmat(segment, nullptr, 0));
  CHECK(shmctl(segment, IPC_RMID, nullptr) == 0 && semctl(set, 0, SETVAL, bad ? 2 : 1) == 0);
  const auto add = [&] {
    sembuf take{0, -1, SEM_UNDO};  // The exit gives it back.
    CHECK(semop(set, &take, 1) == 0);
    const int before = *total;
    sched_yield();
    *total = before + 1;
  };
  for (const pid_t child : {start_child(add), start_child(add)}) await_success(child);
  shmid_ds state{};
  CHECK(shmctl(segment, IPC_STAT, &state) == 0 && state.shm_nattch == 1 && state.shm_segsz == 4096);
  CHECK(semctl(set, 0, IPC_RMID) == 0 && *total == 2);
  CHECK(shmdt(total) == 0 && shmctl(segment, IPC_STAT, &state) == -1);
}

BEHAVIOUR(messages_by_type) {
  const int queue = msgget(IPC_PRIVATE, 0600);
  struct {
    long type;
    char text[4];
  } message{};
  const pid_t child = start_child([&] {
    for (message.type = 3; message.type > 0; --message.type) CHECK(msgsnd(queue, &message, 4, 0) == 0);
  });
  CHECK(msgrcv(queue, &message, 4, 1, 0) == 4);
  CHECK(msgrcv(queue, &message, 2, 0, 0) == -1 && errno == E2BIG);
  CHECK(msgrcv(queue, &message, 4, -3, 0) == 4 && message.type == 2);
  CHECK(msgrcv(queue, &message, 4, 2, bad ? 0 : IPC_NOWAIT) == -1 && errno == ENOMSG);
  await_success(child);
  CHECK(msgctl(queue, IPC_RMID, nullptr) == 0);
}

BEHAVIOUR(messages_by_priority) {
  const std::string name = "/rankle-test-" + std::to_string(getpid());
  mq_attr size{.mq_maxmsg = 2, .mq_msgsize = 1};
  const mqd_t queue = mq_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600, &size);
  CHECK(mq_unlink(name.c_str()) == 0);
  const pid_t child = start_child([&] { CHECK(mq_send(queue, "a", 1, 1) == 0 && mq_send(queue, "b", 1, 5) == 0); });
  if (!bad) await_success(child);
  char text = 0;
  CHECK(mq_receive(queue, &text, 1, nullptr) == 1 && text == 'b');
  CHECK(mq_receive(queue, &text, 1, nullptr) == 1 && text == 'a');
  const timespec long_ago{};
  CHECK(mq_timedreceive(queue, &text, 1, nullptr, &long_ago) == -1 && errno == ETIMEDOUT);
}

BEHAVIOUR(reads_the_memory_of_a_child) {
  static int value;
  int written[2], done[2];
  CHECK(pipe(written) == 0 && pipe(done) == 0);
  char byte = 0;
  const pid_t child = start_child([&] {
    value = 7;
    CHECK(write(written[1], "x", 1) == 1 && read(done[0], &byte, 1) == 1);
  });
  if (!bad) CHECK(read(written[0], &byte, 1) == 1);
  const iovec place{&value, sizeof value};
  CHECK(process_vm_readv(child, &place, 1, &place, 1, 0) == sizeof value && value == 7);
  CHECK(write(done[1], "x", 1) == 1);
  await_success(child);
}

BEHAVIOUR(watches_a_folder) {
  char folder[] = "watched-XXXXXX";
  CHECK(mkdtemp(folder) != nullptr && chdir(folder) == 0);
  const int notifier = inotify_init1(0);
  const auto watch = [&] {
    inotify_add_watch(notifier, ".", IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVE | IN_DELETE);
  };
  if (!bad) watch();
  const pid_t child = start_child([] {
    const int fd = creat("draft", 0600);
    CHECK(write(fd, "x", 1) == 1 && close(fd) == 0 && rename("draft", "final") == 0 && unlink("final") == 0);
  });
  if (bad) watch();
  for (const uint32_t expected : {IN_CREATE, IN_MODIFY, IN_CLOSE_WRITE, IN_MOVED_FROM, IN_MOVED_TO, IN_DELETE}) {
    alignas(inotify_event) char bytes[2 * sizeof(inotify_event)];
    CHECK(read(notifier, bytes, sizeof bytes) == sizeof bytes);
    const auto* event = reinterpret_cast<const inotify_event*>(bytes);
    CHECK(event->mask == expected &&
          std::string(event->name) == (expected < IN_MOVED_TO || expected == IN_CREATE ? "draft" : "final"));
  }
  await_success(child);
}

BEHAVIOUR(reads_signals) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  if (!bad) sigprocmask(SIG_BLOCK, &set, nullptr);
  const pid_t child = start_child([] { kill(getppid(), SIGUSR1); });
  sigprocmask(SIG_BLOCK, &set, nullptr);
  const int fd = signalfd(-1, &set, 0), epoll = epoll_create1(0);
  epoll_event event{.events = EPOLLIN};
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0 && epoll_wait(epoll, &event, 1, -1) == 1);
  signalfd_siginfo info{};
  CHECK(read(fd, &info, sizeof info) == sizeof info && info.ssi_signo == SIGUSR1 &&
        static_cast<pid_t>(info.ssi_pid) == child);
  CHECK(epoll_wait(epoll, &event, 1, 0) == 0);
  await_success(child);
}

BEHAVIOUR(timers_send_signals) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGRTMIN);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  timer_t timers[2];
  for (int i = 0; i < 2; ++i) {
    sigevent event{.sigev_value = {.sival_int = i}, .sigev_signo = SIGRTMIN, .sigev_notify = SIGEV_SIGNAL};
    const itimerspec setting{.it_value = {i == 0 ? 100 : 0, 1'000'000}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timers[i]) == 0 &&
          timer_settime(timers[i], 0, &setting, nullptr) == 0);
  }
  siginfo_t info{};
  CHECK(sigwaitinfo(&set, &info) == SIGRTMIN && info.si_code == SI_TIMER && info.si_value.sival_int == 1);
  itimerspec left{};
  CHECK(timer_gettime(timers[0], &left) == 0 && left.it_value.tv_sec > 50 && timer_delete(timers[0]) == 0);
  if (bad) sigwaitinfo(&set, &info);
}

BEHAVIOUR(a_timer_starts_a_thread) {
  static int ends[2];
  CHECK(pipe(ends) == 0);
  sigevent event{.sigev_notify = SIGEV_THREAD};
  event.sigev_notify_function = [](sigval) { CHECK(write(ends[1], "x", 1) == 1); };
  timer_t timer{};
  const itimerspec setting{{0, 2'000'000}, {0, 2'000'000}};
  CHECK(timer_create(CLOCK_REALTIME, &event, &timer) == 0 && timer_settime(timer, 0, &setting, nullptr) == 0);
  char byte = 0;
  for (int i = 0; i < (bad ? 0 : 3); ++i) CHECK(read(ends[0], &byte, 1) == 1);
  CHECK(byte == 'x');
}

// In Linux, closing a descriptor does not end another thread's read of it.
BEHAVIOUR(stops_a_reader) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  std::thread reader([&] {
    char byte = 0;
    CHECK(read(ends[0], &byte, 1) <= 0);
  });
  bad ? close(ends[0]) : shutdown(ends[0], SHUT_RD);
  reader.join();
}

BEHAVIOUR(asks_about_the_machine) {
  ifreq request{};
  std::strcpy(request.ifr_name, "lo");  // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  CHECK(ioctl(fd, SIOCGIFADDR, &request) == 0);
  CHECK(reinterpret_cast<sockaddr_in*>(&request.ifr_addr)->sin_addr.s_addr == htonl(INADDR_LOOPBACK));
  uint32_t attributes[12] = {};
  CHECK(syscall(SYS_sched_getattr, 0, attributes, sizeof attributes, 0) == 0 && attributes[0] == sizeof attributes);
  if (bad) ioctl(fd, SIOCGPGRP, attributes);
}
