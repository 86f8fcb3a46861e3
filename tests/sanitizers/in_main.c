/* One of the two accesses is in main() itself, whose caller is rankle's. */
#include <pthread.h>

int value;

static void* set(void* nothing) {
  value = 1;
  return nothing;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, set, NULL);
  value = 2;
  return pthread_join(thread, NULL);
}
