// `interpreter OUTCOMES ACTOR...` runs a small program and appends what its actors saw to a file, as one line.
// An actor is t, a thread, or p, a process, and then one letter for each operation.
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kMostActors = 4;
constexpr int kBusy = 9;
constexpr time_t kLongTime = 100;

struct Guarded {
  pthread_mutex_t mutex;
  int last_user;
};

struct Shared {
  Guarded guarded;
  pthread_mutex_t robust;
  pthread_cond_t condition;
  sem_t semaphore;
  int futex;
  char seen[kMostActors][16];
} * shared;

Guarded unshared = {PTHREAD_MUTEX_INITIALIZER, 0};
char** actors;
bool has_signals;
pid_t first_process;
int log_file;
char file[256], renamed[256];
thread_local volatile sig_atomic_t handled;

int use(Guarded& guarded, int me, bool tries) {
  if ((tries ? pthread_mutex_trylock : pthread_mutex_lock)(&guarded.mutex) != 0) return kBusy;
  const int last = guarded.last_user;
  guarded.last_user = me;
  pthread_mutex_unlock(&guarded.mutex);
  return last;
}

int use_robust(bool tries, bool keeps) {
  const int error = (tries ? pthread_mutex_trylock : pthread_mutex_lock)(&shared->robust);
  if (error == EBUSY) return 1;
  if (error == EOWNERDEAD) pthread_mutex_consistent(&shared->robust);
  if (keeps) return 0;
  pthread_mutex_unlock(&shared->robust);
  return error == EOWNERDEAD ? 2 : error;
}

int look_in_fork() {
  const pid_t child = fork();
  if (child == 0) _exit(use(unshared, 0, true));
  int status = 0;
  waitpid(child, &status, 0);
  return WEXITSTATUS(status);
}

int wait_for_condition() {
  const timespec deadline{time(nullptr) + kLongTime, 0};
  pthread_mutex_lock(&shared->guarded.mutex);
  const int error = pthread_cond_timedwait(&shared->condition, &shared->guarded.mutex, &deadline);
  pthread_mutex_unlock(&shared->guarded.mutex);
  return error == 0;
}

// A signal that has been sent to a running thread arrives at its next system call, at the latest.
int count_handled() { return getppid(), handled; }

void accept_signals(bool accepts) {
  count_handled();
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  pthread_sigmask(accepts ? SIG_UNBLOCK : SIG_BLOCK, &set, nullptr);
}

int operate(char letter, int me) {
  const timespec long_time{kLongTime, 0};
  char byte = static_cast<char>(me);
  // clang-format off
  switch (letter) {
    case 'M': case 'm': return use(shared->guarded, me, letter == 'm');
    case 'L': case 'l': return use(unshared, me, letter == 'l');
    case 'F': return look_in_fork();
    case 'P': return sem_post(&shared->semaphore);
    case 'p': return sem_trywait(&shared->semaphore) == 0;
    case 'W': return wait_for_condition();
    case 'S': return pthread_cond_signal(&shared->condition);
    case 'B': return pthread_cond_broadcast(&shared->condition);
    case 'U': return syscall(SYS_futex, &shared->futex, FUTEX_WAIT, 0, &long_time) == 0;
    case 'V': return static_cast<int>(syscall(SYS_futex, &shared->futex, FUTEX_WAKE, 1));
    case 'K': return kill(first_process, SIGUSR1);
    case 'b': case 'u': return accept_signals(letter == 'u'), 0;
    case 'g': return count_handled();
    case 'C': return open(file, O_CREAT | O_EXCL | O_WRONLY, 0600) >= 0;
    case 'X': return unlink(file) == 0;
    case 'E': return access(file, F_OK) == 0;
    case 'N': return rename(file, renamed) == 0;
    case 'A': return pwrite(log_file, &byte, 1, 0) != 1;
    case 'R': return pread(log_file, &byte, 1, 0) == 1 ? byte : 0;
    case 'D': case 'O': case 'o': return use_robust(letter == 'o', letter == 'D');
    case 'Z': return usleep(1000);
    default: abort();
  }
  // clang-format on
}

void* run_actor(void* number) {
  const auto index = reinterpret_cast<intptr_t>(number);
  const bool takes_signals = has_signals && actors[index][0] == 't';
  char* seen = shared->seen[index];
  if (takes_signals) accept_signals(true);
  for (const char* letter = actors[index] + 1; *letter != '\0'; ++letter) {
    *seen++ = static_cast<char>('0' + operate(*letter, static_cast<int>(index) + 1));
  }
  if (takes_signals) accept_signals(false), *seen = static_cast<char>('0' + handled);
  return nullptr;
}

void set_up() {
  shared =
      static_cast<Shared*>(mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pthread_mutexattr_t mutex_kind;
  pthread_mutexattr_init(&mutex_kind);
  pthread_mutexattr_setpshared(&mutex_kind, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&shared->guarded.mutex, &mutex_kind);
  pthread_mutexattr_setrobust(&mutex_kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&shared->robust, &mutex_kind);
  pthread_condattr_t condition_kind;
  pthread_condattr_init(&condition_kind);
  pthread_condattr_setpshared(&condition_kind, PTHREAD_PROCESS_SHARED);
  pthread_cond_init(&shared->condition, &condition_kind);
  sem_init(&shared->semaphore, 1, 0);

  first_process = getpid();
  accept_signals(false);
  signal(SIGUSR1, [](int) { handled = handled + 1; });
  snprintf(file, sizeof file, "%s/file-%d", getenv("TMPDIR"), first_process);
  snprintf(renamed, sizeof renamed, "%s/renamed-%d", getenv("TMPDIR"), first_process);
}

}  // namespace

int main(int argc, char** argv) {
  actors = argv + 2;
  const int count = argc - 2;
  set_up();
  for (int n = 0; n < count; ++n) {
    has_signals |= strchr(actors[n], 'K') != nullptr;
    if (strpbrk(actors[n], "AR") != nullptr && log_file == 0) log_file = open(renamed, O_CREAT | O_RDWR, 0600);
  }

  pthread_t threads[kMostActors];
  pid_t children[kMostActors];
  for (intptr_t n = 0; n < count; ++n) {
    if (actors[n][0] == 'p' && (children[n] = fork()) == 0) run_actor(reinterpret_cast<void*>(n)), _exit(0);
  }
  for (intptr_t n = 0; n < count; ++n) {
    if (actors[n][0] == 't') pthread_create(&threads[n], nullptr, run_actor, reinterpret_cast<void*>(n));
  }
  for (int n = 0; n < count; ++n)
    actors[n][0] == 't' ? pthread_join(threads[n], nullptr) : waitpid(children[n], nullptr, 0);

  sigset_t pending;
  sigpending(&pending);
  FILE* outcomes = fopen(argv[1], "a");
  for (int n = 0; n < count; ++n) fprintf(outcomes, "%s ", shared->seen[n]);
  fprintf(outcomes, "%d\n", sigismember(&pending, SIGUSR1));
  unlink(file);
  unlink(renamed);
  return fclose(outcomes);
}
