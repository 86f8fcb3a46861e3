// The calls on System V objects. A segment's bytes lie in a file among the schedule's private ones.
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/shm.h>

#include <cerrno>

#include "runtime/base/buffer.h"
#include "runtime/core/points.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/clock.h"
#include "runtime/entry/syscalls/files.h"

namespace rankle::runtime {
namespace {

using Kind = os::SystemV::Kind;
using Object = os::SystemV::Object;

constexpr uint64_t kInterest = 1;

os::SystemV& objects() { return io().system_v(); }

// One object of the world stands for them all.
ObjectId step_on_objects(const Syscall& call) {
  auto& world = the_world();
  const ObjectId all = world.object(ObjectKind::kOther, kNone, SYS_semop);
  if (world.settings().detailed) world.label(all, "a System V semaphore or message queue");
  if (world.has_company()) end_startup();
  step({.kind = OpKind::kChannel, .object = all, .site = call.site()}, call.name());
  return all;
}

void announce_change() {
  the_world().note_progress();
  wake_pollers(kInterest);
}

// Repeats `attempt` while it gives kWait.
constexpr long kWait = -EINPROGRESS;
template <class Attempt>
long until_done(const Syscall& call, ObjectId name, Kind kind, Nanos deadline, const Attempt& attempt) {
  for (long gone = -EINVAL;; gone = -EIDRM) {
    Object* object = objects().find(kind, call.integer(0));
    const long result = object == nullptr ? gone : attempt(*object);
    if (result >= 0) announce_change();
    if (result == -EAGAIN || result == -ENOMSG)
      note_poll(the_world().journal().text(the_world().objects()[name].label));
    if (result != kWait) return result;
    // These calls are never restarted: signal(7).
    const Wake wake = wait_for_io(call, kInterest, name, deadline);
    if (wake != Wake::kWoken) return wake == Wake::kTimeout ? -EAGAIN : -EINTR;
  }
}

Text<1100> file_of(const Object& segment) {
  return Text<1100>(the_world().settings().private_folder, "/segment-", segment.id);
}

long attach(const Syscall& call) {
  constexpr long kPage = 4096;
  Object* segment = objects().find(Kind::kSegment, call.integer(0));
  const long flags = call.integer(2), wanted = (flags & SHM_RND) != 0 ? call.arg[1] & -kPage : call.arg[1];
  if (segment == nullptr || wanted % kPage != 0) return -EINVAL;
  const File file(file_of(*segment).c_str(), O_RDWR | O_CREAT);
  shared().station.private_files_changed = true;
  if (!file.is_open() || sys(SYS_ftruncate, file.fd(), segment->size) != 0) return -ENOMEM;
  const long access =
      PROT_READ | ((flags & SHM_RDONLY) != 0 ? 0 : PROT_WRITE) | ((flags & SHM_EXEC) != 0 ? PROT_EXEC : 0);
  const long placing = wanted == 0 ? 0 : (flags & SHM_REMAP) != 0 ? MAP_FIXED : MAP_FIXED_NOREPLACE;
  points::note_mapping(static_cast<int>(access), MAP_SHARED);
  const long address = sys(SYS_mmap, wanted, segment->size, access, MAP_SHARED | placing, file.fd(), 0);
  if (address < 0) return address == -EEXIST ? -EINVAL : address;
  hold_kernel_state();
  objects().attach(local.process, address, *segment);
  return address;
}

long detach(const Syscall& call) {
  const Object* segment = objects().attached_at(local.process, call.arg[0]);
  if (segment == nullptr) return -EINVAL;
  sys(SYS_munmap, call.arg[0], segment->size);
  if (segment->is_removed && segment->attachments == 1) sys(SYS_unlink, file_of(*segment).c_str());
  objects().detach(local.process, call.arg[0]);
  return 0;
}

long operate(const Syscall& call, ObjectId name) {
  constexpr size_t kMostOperations = 500;
  const std::span operations(call.pointer<const sembuf>(1), static_cast<unsigned>(call.arg[2]));
  const auto* timeout = call.number == SYS_semtimedop ? call.pointer<const timespec>(3) : nullptr;
  if (operations.empty() || !is_valid(timeout)) return -EINVAL;
  if (operations.size() > kMostOperations) return -E2BIG;
  return until_done(call, name, Kind::kSemaphores, deadline_after(timeout), [&](Object& set) {
    const sembuf* obstacle = nullptr;
    const long result = objects().operate(local.process, set, operations, obstacle);
    return result == -EAGAIN && (obstacle->sem_flg & IPC_NOWAIT) == 0 ? kWait : result;
  });
}

long send(const Syscall& call, ObjectId name) {
  const long* type = call.pointer<const long>(1);
  const std::span bytes(reinterpret_cast<const char*>(type + 1), static_cast<size_t>(call.arg[2]));
  if (*type < 1 || bytes.size() > os::SystemV::kLargestMessage) return -EINVAL;
  return until_done(call, name, Kind::kQueue, kForever, [&](Object& queue) -> long {
    const size_t used = std::max(queue.messages.bytes() + bytes.size(), queue.messages.count() + 1);
    if (used > os::SystemV::kQueueBytes) return (call.arg[3] & IPC_NOWAIT) != 0 ? -EAGAIN : kWait;
    return queue.messages.add(io(), *type, bytes), 0;
  });
}

long receive(const Syscall& call, ObjectId name) {
  const auto room = static_cast<size_t>(call.arg[2]);
  const int flags = call.integer(4);
  if ((flags & MSG_COPY) != 0) return -ENOSYS;
  return until_done(call, name, Kind::kQueue, kForever, [&](Object& queue) -> long {
    os::Messages::Message* message = queue.messages.of_type(call.arg[3], (flags & MSG_EXCEPT) != 0);
    if (message == nullptr) return (flags & IPC_NOWAIT) != 0 ? -ENOMSG : kWait;
    if (message->size > room && (flags & MSG_NOERROR) == 0) return -E2BIG;
    const size_t size = std::min(room, message->size);
    *call.pointer<long>(1) = message->label;
    std::copy_n(message->bytes().begin(), size, call.pointer<char>(1) + sizeof(long));
    queue.messages.remove(io(), *message);
    return static_cast<long>(size);
  });
}

void describe(const Object& object, void* out) {
  const auto user = static_cast<uid_t>(sys(SYS_geteuid)), group = static_cast<gid_t>(sys(SYS_getegid));
  const ipc_perm owner{object.key, user,  group,
                       user,       group, static_cast<mode_t>(object.mode | (object.is_removed ? SHM_DEST : 0))};
  if (object.kind == Kind::kSegment) {
    *static_cast<shmid_ds*>(out) = {
        .shm_perm = owner, .shm_segsz = object.size, .shm_cpid = object.creator, .shm_nattch = object.attachments};
  } else if (object.kind == Kind::kSemaphores) {
    *static_cast<semid_ds*>(out) = {
        .sem_perm = owner, .sem_otime = object.was_operated ? 1 : 0, .sem_nsems = object.size};
  } else {
    *static_cast<msqid_ds*>(out) = {.msg_perm = owner,
                                    .__msg_cbytes = object.messages.bytes(),
                                    .msg_qnum = object.messages.count(),
                                    .msg_qbytes = os::SystemV::kQueueBytes};
  }
}

Answer control_semaphores(const Syscall& call, Object& set) {
  const int command = call.integer(2);
  const auto index = static_cast<size_t>(call.integer(1));
  const std::span all(call.pointer<uint16_t>(3), set.size);
  if ((command == GETVAL || command == SETVAL) && index >= set.size) return -EINVAL;
  switch (command) {
    case GETVAL:
      return set.values[index];
    case GETALL:
      return std::ranges::copy(set.values, all.begin()), 0;
    case SETVAL:
      if (call.integer(3) < 0 || call.integer(3) > os::SystemV::kLargestValue) return -ERANGE;
      objects().set_value(set, index, call.integer(3));
      return announce_change(), 0;
    case SETALL:
      if (std::ranges::max(all) > os::SystemV::kLargestValue) return -ERANGE;
      for (size_t i = 0; i < all.size(); ++i) objects().set_value(set, i, all[i]);
      return announce_change(), 0;
    default:
      return std::nullopt;
  }
}

long control(const Syscall& call, Kind kind) {
  const int first = kind == Kind::kSemaphores ? 2 : 1, command = call.integer(first);
  if (kind == Kind::kSegment && command == IPC_INFO) return std::min(call.run(), 0L);  // The machine's limits.
  Object* object = objects().find(kind, call.integer(0));
  if (object == nullptr) return -EINVAL;
  if (command == IPC_STAT) return describe(*object, call.pointer<void>(first + 1)), 0;
  if (command == IPC_SET) return object->mode = static_cast<int>(call.pointer<ipc_perm>(first + 1)->mode & 0777), 0;
  if (command == IPC_RMID) {
    if (kind == Kind::kSegment && object->attachments == 0) sys(SYS_unlink, file_of(*object).c_str());
    objects().remove(*object);
    return announce_change(), 0;
  }
  if (kind == Kind::kSegment && (command == SHM_LOCK || command == SHM_UNLOCK)) return 0;
  if (const Answer answer = kind == Kind::kSemaphores ? control_semaphores(call, *object) : std::nullopt)
    return *answer;
  lose_control(Text("the program called ", call.name(), " with command ", command, ", which is not modelled"));
}

}  // namespace

Answer on_system_v_call(Syscall& call) {
  const ObjectId name = step_on_objects(call);
  const int32_t pid = the_world().my_process().pid;
  switch (call.number) {
    case SYS_shmget:
      if ((call.arg[2] & SHM_HUGETLB) != 0) return -ENOMEM;  // As on a machine that has set none aside.
      return objects().get(Kind::kSegment, call.integer(0), call.arg[1], call.integer(2), pid);
    case SYS_semget:
      return objects().get(Kind::kSemaphores, call.integer(0), call.integer(1), call.integer(2), pid);
    case SYS_msgget:
      return objects().get(Kind::kQueue, call.integer(0), 0, call.integer(1), pid);
    case SYS_shmat:
      return attach(call);
    case SYS_shmdt:
      return detach(call);
    case SYS_semop:
    case SYS_semtimedop:
      return operate(call, name);
    case SYS_msgsnd:
      return send(call, name);
    case SYS_msgrcv:
      return receive(call, name);
    default:
      return control(call, call.number == SYS_shmctl   ? Kind::kSegment
                           : call.number == SYS_semctl ? Kind::kSemaphores
                                                       : Kind::kQueue);
  }
}

}  // namespace rankle::runtime
