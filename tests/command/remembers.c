/* remembers FILE LOCKS: counts its runs in FILE, takes other steps in odd ones, and then takes a lock LOCKS times. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t other = PTHREAD_RWLOCK_INITIALIZER;

static void* idle(void* nothing) { return nothing; }

int main(int argc, char** argv) {
  pthread_t thread;
  if (argc != 3 || pthread_create(&thread, NULL, idle, NULL) != 0 || pthread_join(thread, NULL) != 0) return 1;
  const int file = open(argv[1], O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (write(file, "x", 1) != 1) return 1;
  if (lseek(file, 0, SEEK_CUR) % 2 == 1) {
    if (pthread_mutex_trylock(&mutex) == 0) pthread_mutex_unlock(&mutex);
  } else {
    for (int i = 0; i < 2; ++i) pthread_rwlock_rdlock(&other);
  }
  for (int left = atoi(argv[2]); left > 0; --left) {
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
  }
  return 0;
}
