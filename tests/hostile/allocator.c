/* A preload with its own allocator, which takes a lock from the very first call. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(16) char arena[1 << 26];
static size_t used;

void* malloc(size_t size) {
  pthread_mutex_lock(&mutex);
  char* block = arena + used + 16;
  used += 16 + (size + 15) / 16 * 16;
  pthread_mutex_unlock(&mutex);
  ((size_t*)block)[-1] = size;
  return block;
}

void free(void* block) { (void)block; }

void* calloc(size_t count, size_t size) { return malloc(count * size); }

void* realloc(void* block, size_t size) {
  const size_t before = block == NULL ? 0 : ((size_t*)block)[-1];
  return memcpy(malloc(size), block, before < size ? before : size);
}

__attribute__((constructor)) static void announce(void) { fprintf(stderr, "the other preload is here\n"); }
