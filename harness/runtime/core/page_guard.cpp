#include "runtime/core/page_guard.h"

#include <sys/socket.h>
#include <sys/uio.h>

#include <climits>
#include <utility>

#include "runtime/arch/context.h"
#include "runtime/arch/repeat.h"
#include "runtime/core/signals.h"
#include "runtime/core/spin/stall.h"

namespace rankle::runtime {
namespace {

// What one instruction or system call has been lent.
class Loans {
 public:
  bool empty() const { return count_ == 0; }

  void add(uintptr_t address, uint64_t size);
  void take_back();

 private:
  struct Loan {
    uintptr_t address;
    uint64_t size;
  };
  uint32_t count_ = 0;
  Loan loans_[40] = {};  // A gather has 16 elements, and each may lie on two pages.
};

const PageGuard* guard;
uintptr_t fault_address;
constinit Loans instruction_loans;
bool was_single_stepping;

void Loans::add(uintptr_t address, uint64_t size) {
  if (count_ == std::size(loans_)) lose_control("a system call has too many buffers in pinned or managed memory");
  guard->lend(address, size);
  loans_[count_++] = {address, size};
}

void Loans::take_back() {
  for (const Loan& loan : std::span(loans_, std::exchange(count_, 0))) guard->take_back(loan.address, loan.size);
}

void admit_instruction(ucontext_t& context) {
  const uintptr_t address = fault_address;
  const Instruction instruction = decode(instruction_pointer(context));
  const MemoryUses uses = memory_uses(instruction, context);
  for (const MemoryUse& use : uses) {
    if (use.exact) guard->check(use, instruction.address);
  }
  // Of a gather or a scatter, only the element that faulted is known.
  if (!uses.empty() && !uses[0].exact) {
    guard->check({address, 1, uses[0].reads, uses[0].writes, false, false}, instruction.address);
  }
  if (guard->let_go(address)) return;
  // The trap flag would stop a string instruction after each byte.
  if (can_repeat_here(instruction, context)) {
    Loans loans;
    for (const MemoryUse& use : uses) loans.add(use.address, use.size);
    repeat_here(instruction, context);
    return loans.take_back();
  }
  if (instruction_loans.empty()) was_single_stepping = is_single_stepping(context);
  instruction_loans.add(address, 1);
  set_single_stepping(context, true);
}

struct Transfer {
  std::span<const iovec> buffers;
  bool fills = false;
};

Transfer transfer_of(const Syscall& call, const iovec& plain) {
  const auto vector = [](const iovec* parts, size_t count) {
    return std::span(parts, parts != nullptr && count <= IOV_MAX ? count : 0);
  };
  switch (call.number) {
    case SYS_read:
    case SYS_pread64:
    case SYS_recvfrom:
      return {{&plain, 1}, true};
    case SYS_write:
    case SYS_pwrite64:
    case SYS_sendto:
      return {{&plain, 1}};
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_process_vm_readv:
      return {vector(call.pointer<iovec>(1), call.arg[2]), true};
    case SYS_writev:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_process_vm_writev:
      return {vector(call.pointer<iovec>(1), call.arg[2])};
    case SYS_recvmsg:
    case SYS_sendmsg:
      if (const auto* message = call.pointer<msghdr>(1))
        return {vector(message->msg_iov, message->msg_iovlen), call.number == SYS_recvmsg};
      return {};
    default:
      return {};
  }
}

[[gnu::noinline]] long lend_and_dispatch(Syscall& call) {
  const iovec plain{call.pointer<void>(1), static_cast<size_t>(call.arg[2])};
  const Transfer transfer = transfer_of(call, plain);
  Loans loans;
  for (const iovec& buffer : transfer.buffers) {
    const auto begin = reinterpret_cast<uintptr_t>(buffer.iov_base);
    if (guard->owns(begin) || guard->owns(begin + buffer.iov_len - 1)) loans.add(begin, buffer.iov_len);
  }
  const bool moves_guarded_bytes = !loans.empty();
  // Any other argument may point to a path or a structure.
  for (const long argument : call.arg) {
    if (transfer.buffers.empty() && guard->owns(argument)) loans.add(argument, PATH_MAX);
  }
  const long result = dispatch(call);
  loans.take_back();
  uint64_t left = moves_guarded_bytes ? std::max(result, 0L) : 0;
  for (size_t index = 0; left > 0 && index < transfer.buffers.size(); ++index) {
    const iovec& buffer = transfer.buffers[index];
    const uint64_t size = std::min(left, buffer.iov_len);
    guard->check({reinterpret_cast<uintptr_t>(buffer.iov_base), size, !transfer.fills, transfer.fills, false, true},
                 call.site());
    left -= size;
  }
  return result;
}

}  // namespace

void set_page_guard(const PageGuard* new_guard) { guard = new_guard; }

bool protect_pages(uintptr_t address, uint64_t size, int rights) {
  if (spin::is_debugged()) return true;
  return sys(SYS_mprotect, address, size, rights) == 0;
}

bool on_guard_signal(int signal, const siginfo_t& info, ucontext_t& context) {
  if (guard == nullptr) return false;
  if (signal == SIGSEGV) {
    const auto address = reinterpret_cast<uintptr_t>(info.si_addr);
    const bool is_fetch = address == instruction_pointer(context);
    if (info.si_code != SEGV_ACCERR || is_fetch || !guard->owns(address)) return false;
    fault_address = address;
    continue_on_thread_stack(admit_instruction);
    return true;
  }
  if (signal != SIGTRAP || instruction_loans.empty()) return false;
  instruction_loans.take_back();
  set_single_stepping(context, was_single_stepping);
  return !was_single_stepping;
}

long dispatch_guarded(Syscall& call) {
  // The guard's own calls change mappings, and come while its records are being changed.
  return guard == nullptr || changes_mappings(call.number) ? dispatch(call) : lend_and_dispatch(call);
}

}  // namespace rankle::runtime
