// Mappings and random bytes.
#include <sys/mman.h>

#include <cerrno>

#include "runtime/base/real.h"
#include "runtime/core/points.h"
#include "runtime/core/random_instructions.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/entry/syscalls/files.h"
#include "search/random.h"

namespace rankle::runtime {
namespace {

constexpr uint64_t kLargestCopyToMap = 16 << 20;

// The last mapping that forks would share. Libraries make one for a moment while they start.
long shared_address;
long shared_size;

long map(const Syscall& call) {
  if ((call.arg[3] & MAP_ANONYMOUS) == 0) step_to_read(call, call.integer(4));
  // A shared mapping must show what is written to the file later.
  if ((call.arg[3] & (MAP_ANONYMOUS | MAP_SHARED)) == MAP_SHARED) make_private(call.integer(4), kLargestCopyToMap);
  points::note_mapping(call.integer(2), call.integer(3));
  const long result = call.run();
  if (result >= 0 && (call.arg[3] & MAP_SHARED) != 0 && (call.arg[2] & PROT_WRITE) != 0) {
    hold_kernel_state();
    shared_address = result;
    shared_size = call.arg[1];
  }
  return result;
}

long unmap(const Syscall& call) {
  if (shared_address != 0 && call.arg[0] == shared_address && call.arg[1] >= shared_size) {
    shared_address = 0;
    release_kernel_state();
  }
  return call.run();
}

long protect(const Syscall& call) {
  const auto begin = static_cast<uintptr_t>(call.arg[0]);
  if (call.arg[2] == PROT_READ) take_over_random_instructions({begin, begin + call.arg[1]});
  return call.run();
}

long advise(const Syscall& call) {
  // The fork that starts each schedule must keep all memory.
  if (call.arg[2] == MADV_DONTFORK) return 0;
  if (call.arg[2] == MADV_WIPEONFORK) return -EINVAL;
  // A thread that exits gives back the unused part of its stack, up to a little below its stack pointer.
  const uint64_t below_stack_pointer = call.context->uc_mcontext.gregs[REG_RSP] - (call.arg[0] + call.arg[1]);
  const bool own_stack = below_stack_pointer >= 16384 && below_stack_pointer < 16384 + 4096 + 512;
  return call.arg[2] == MADV_DONTNEED && own_stack ? 0 : call.run();
}

// Only the program's processes exist for it.
long copy_across(const Syscall& call) {
  auto& world = the_world();
  const ActorId thread = world.find_thread(call.integer(0));
  const ProcessId id = thread == kNone ? world.find_process(call.integer(0)) : world.actors()[thread].process;
  if (id == kNone) return -ESRCH;
  const world::Process& other = world.processes()[id];
  if (id != local.process) {
    end_startup();
    step({.kind = OpKind::kProcess, .object = other.events, .site = call.site()}, call.name());
    note_unsearched("A copy from or to another process was not ordered against that process's plain loads and stores.",
                    Risk::kCouldHideBug);
  }
  if (other.state != world::ProcessState::kRunning) return -ESRCH;
  if (call.number == SYS_process_vm_writev) world.note_progress();
  Syscall real = call;
  real.arg[0] = other.real_pid;
  return real.run();
}

}  // namespace

long fill_with_random_bytes(void* buffer, size_t size) {
  uint64_t& state = the_world().my_process().random;
  search::Random random(state);
  for (size_t i = 0; i < size; ++i) static_cast<uint8_t*>(buffer)[i] = static_cast<uint8_t>(random.next());
  state = random.next();
  return static_cast<long>(size);
}

Answer on_memory_call(Syscall& call) {
  switch (call.number) {
    case SYS_mmap:
      return map(call);
    case SYS_munmap:
      return unmap(call);
    case SYS_madvise:
      return advise(call);
    case SYS_mprotect:
      return protect(call);
    case SYS_brk:
    case SYS_mincore:
    case SYS_mlock:
    case SYS_mlock2:
    case SYS_mlockall:
    case SYS_mremap:
    case SYS_msync:
    case SYS_munlock:
    case SYS_munlockall:
    case SYS_pkey_alloc:
    case SYS_pkey_free:
    case SYS_pkey_mprotect:
      return call.run();
    case SYS_process_vm_readv:
    case SYS_process_vm_writev:
      return copy_across(call);
    case SYS_getrandom:
      return fill_with_random_bytes(call.pointer<void>(0), call.arg[1]);
    default:
      return std::nullopt;
  }
}

// std::random_device::_M_getval, which otherwise asks the processor.
RANKLE_ENTRY unsigned _ZNSt13random_device9_M_getvalEv(void* device) {
  if (!in_control()) return RANKLE_REAL(_ZNSt13random_device9_M_getvalEv)(device);
  unsigned value = 0;
  fill_with_random_bytes(&value, sizeof value);
  return value;
}

}  // namespace rankle::runtime
