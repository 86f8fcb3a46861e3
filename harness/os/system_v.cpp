#include "os/system_v.h"

#include <cerrno>

#include "os/io.h"

namespace rankle::os {

long SystemV::get(Kind kind, key_t key, size_t size, int flags, int32_t pid) {
  constexpr size_t kMostSemaphores = 32000;
  if (kind == Kind::kSemaphores && size > kMostSemaphores) return -EINVAL;
  for (const Object& object : objects_) {
    if (key == IPC_PRIVATE || object.kind != kind || object.key != key) continue;
    if ((flags & (IPC_CREAT | IPC_EXCL)) == (IPC_CREAT | IPC_EXCL)) return -EEXIST;
    return size > object.size ? -EINVAL : object.id;
  }
  if (key != IPC_PRIVATE && (flags & IPC_CREAT) == 0) return -ENOENT;
  if (kind != Kind::kQueue && size == 0) return -EINVAL;
  Object& object = io_.make<Object>(kind, next_id_++, key, flags & 0777, pid, size);
  if (kind == Kind::kSemaphores) {
    object.values = {static_cast<int*>(io_.heap().allocate(size * sizeof(int))), size};
    std::ranges::fill(object.values, 0);
  }
  objects_.push_back(object);
  return object.id;
}

SystemV::Object* SystemV::find(Kind kind, long id) const {
  for (Object& object : objects_) {
    if (object.kind == kind && object.id == id) return &object;
  }
  return nullptr;
}

void SystemV::destroy(Object& object) {
  object.messages.clear(io_);
  if (!object.values.empty()) io_.heap().release(object.values.data(), object.values.size_bytes());
  objects_.remove(object);
  io_.free(object);
}

void SystemV::remove(Object& object) {
  object.key = IPC_PRIVATE;
  object.is_removed = true;
  if (object.attachments > 0) return;
  for (Use& use : uses_) {
    if (use.object == &object) drop(use);
  }
  destroy(object);
}

void SystemV::drop(Use& use) {
  Object& object = *use.object;
  uses_.remove(use);
  io_.free(use);
  if (object.kind == Kind::kSegment && --object.attachments == 0 && object.is_removed) destroy(object);
}

void SystemV::attach(trace::ProcessId process, uintptr_t address, Object& segment) {
  ++segment.attachments;
  uses_.push_front(io_.make<Use>(process, &segment, address));
}

SystemV::Object* SystemV::attached_at(trace::ProcessId process, uintptr_t address) const {
  for (const Use& use : uses_) {
    if (use.process == process && use.object->kind == Kind::kSegment && use.place == address) return use.object;
  }
  return nullptr;
}

void SystemV::detach(trace::ProcessId process, uintptr_t address) {
  for (Use& use : uses_) {
    if (use.process == process && use.object->kind == Kind::kSegment && use.place == address) return drop(use);
  }
}

void SystemV::fork(trace::ProcessId parent, trace::ProcessId child) {
  for (const Use& use : uses_) {
    if (use.process == parent && use.object->kind == Kind::kSegment) attach(child, use.place, *use.object);
  }
}

void SystemV::detach_all(trace::ProcessId process) {
  for (Use& use : uses_) {
    if (use.process == process && use.object->kind == Kind::kSegment) drop(use);
  }
}

SystemV::Use& SystemV::undo_for(trace::ProcessId process, Object& set, size_t index) {
  for (Use& use : uses_) {
    if (use.process == process && use.object == &set && use.place == index) return use;
  }
  uses_.push_front(io_.make<Use>(process, &set, index));
  return *uses_.front();
}

long SystemV::operate(trace::ProcessId process, Object& set, std::span<const sembuf> operations,
                      const sembuf*& obstacle) {
  for (const sembuf& operation : operations) {
    if (operation.sem_num >= set.size) return -EFBIG;
  }
  for (const sembuf& operation : operations) {
    const int value = set.values[operation.sem_num] + operation.sem_op;
    const bool waits = operation.sem_op == 0 ? value != 0 : value < 0;
    if (waits || value > kLargestValue) {
      obstacle = &operation;
      for (const sembuf& done : std::span(operations.data(), obstacle)) set.values[done.sem_num] -= done.sem_op;
      return waits ? -EAGAIN : -ERANGE;
    }
    set.values[operation.sem_num] = value;
  }
  for (const sembuf& operation : operations) {
    if ((operation.sem_flg & SEM_UNDO) != 0) undo_for(process, set, operation.sem_num).amount -= operation.sem_op;
  }
  set.was_operated = true;
  return 0;
}

void SystemV::set_value(Object& set, size_t index, int value) {
  set.values[index] = value;
  for (Use& use : uses_) {
    if (use.object == &set && use.place == index) drop(use);
  }
}

void SystemV::undo_all(trace::ProcessId process) {
  for (Use& use : uses_) {
    if (use.process != process || use.object->kind != Kind::kSemaphores) continue;
    int& value = use.object->values[use.place];
    value = std::clamp(value + use.amount, 0, kLargestValue);
    drop(use);
  }
}

}  // namespace rankle::os
