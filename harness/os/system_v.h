// System V's shared memory, semaphores and message queues: sysvipc(7). Keys are the schedule's own.
#pragma once

#include <sys/sem.h>

#include "os/messages.h"
#include "trace/op.h"

namespace rankle::os {

class SystemV {
 public:
  enum class Kind : uint8_t { kSegment, kSemaphores, kQueue };
  struct Object {
    Kind kind;
    int id;
    key_t key;
    int mode;
    int32_t creator;
    size_t size;                // In bytes, or in semaphores.
    bool is_removed = false;    // A segment lives on while it is attached.
    bool was_operated = false;  // Programs poll this to learn that a set has its first values.
    uint32_t attachments = 0;
    std::span<int> values;
    Messages messages;
    Link<Object> link;
  };
  static constexpr int kLargestValue = 32767;
  static constexpr size_t kLargestMessage = 8192, kQueueBytes = 16384;  // Linux's defaults.

  explicit SystemV(Io& io) : io_(io) {}

  // shmget(), semget() and msgget().
  long get(Kind kind, key_t key, size_t size, int flags, int32_t pid);
  Object* find(Kind kind, long id) const;  // Null if there is none.
  void remove(Object& object);

  void attach(trace::ProcessId process, uintptr_t address, Object& segment);
  // The segment at that address, or null.
  Object* attached_at(trace::ProcessId process, uintptr_t address) const;
  void detach(trace::ProcessId process, uintptr_t address);

  // semop(): all or nothing. With -EAGAIN, `obstacle` is the operation that has to wait.
  long operate(trace::ProcessId process, Object& set, std::span<const sembuf> operations, const sembuf*& obstacle);
  void set_value(Object& set, size_t index, int value);

  void fork(trace::ProcessId parent, trace::ProcessId child);
  void detach_all(trace::ProcessId process);
  // SEM_UNDO, when the process ends.
  void undo_all(trace::ProcessId process);

 private:
  // An attachment, or what is to be undone.
  struct Use {
    trace::ProcessId process;
    Object* object;
    uintptr_t place;  // An address, or a semaphore's index.
    int amount = 0;
    Link<Use> link;
  };
  Use& undo_for(trace::ProcessId process, Object& set, size_t index);
  void drop(Use& use);
  void destroy(Object& object);

  Io& io_;
  List<Object, &Object::link> objects_;
  List<Use, &Use::link> uses_;
  int next_id_ = 1;
};

}  // namespace rankle::os
