/* Deadlocks in some schedules. With an argument, it does not. */
#include <pthread.h>

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static void* take_both(void* reversed) {
  const int first = reversed != NULL;
  pthread_mutex_lock(&locks[first]);
  pthread_mutex_lock(&locks[!first]);
  pthread_mutex_unlock(&locks[!first]);
  pthread_mutex_unlock(&locks[first]);
  return NULL;
}

int main(int argc, char** argv) {
  pthread_t other;
  pthread_create(&other, NULL, take_both, argc > 1 ? NULL : argv);
  take_both(NULL);
  return pthread_join(other, NULL);
}
