// Gives each thread that calls CUDA or NCCL its state, and a record in the ring.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstring>

#include "watch/recorder/call.h"

namespace rankle::watch {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local ThreadState* current = nullptr;
pthread_key_t exit_key;
bool has_exit_key = false;

void end_thread(void* data) {
  auto* state = static_cast<ThreadState*>(data);
  current = nullptr;
  state->record->wait.call = 0;
  store(state->record->ended, 1);
  munmap(state, sizeof *state);
}

[[gnu::constructor]] void create_exit_key() { has_exit_key = pthread_key_create(&exit_key, end_thread) == 0; }

// The record of a thread that has ended is kept for as long as there are others.
ThreadRecord* claim_record(Ring& ring, int32_t id) {
  for (ThreadRecord& record : ring.threads) {
    if (replace(record.id, 0, id)) return &record;
  }
  for (ThreadRecord& record : ring.threads) {
    if (replace(record.ended, 1, 0)) return &record;
  }
  store(ring.header.overflowed, 1);
  return nullptr;
}

[[gnu::noinline]] ThreadState* start_thread(Ring& ring) {
  void* memory = mmap(nullptr, sizeof(ThreadState), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  auto* state = static_cast<ThreadState*>(memory);
  ThreadRecord* record = claim_record(ring, gettid());
  state->record = record ? record : &state->spare;
  state->record->id = gettid();
  prctl(PR_GET_NAME, state->record->name);
  if (has_exit_key) pthread_setspecific(exit_key, state);
  return state;
}

}  // namespace

ThreadState* this_thread(Ring& ring) { return current ? current : current = start_thread(ring); }

}  // namespace rankle::watch
