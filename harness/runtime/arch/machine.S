// What cannot be written in C++: the system call, the switch between stacks, and the way back into the program.

#define FUNCTION(name) .globl name; .hidden name; .type name, @function; .p2align 4; name:

.text

// long rankle_syscall(a, b, c, d, e, f, number)
FUNCTION(rankle_syscall)
  .cfi_startproc
  mov %rcx, %r10
  mov 8(%rsp), %rax
  syscall
  ret
  .cfi_endproc

// Returns from a signal handler. Unwinders and debuggers know a signal frame by these very bytes and this name, if no
// unwind table covers the byte before them.
  nop
FUNCTION(__restore_rt)
  .byte 0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00  // mov $SYS_rt_sigreturn, %rax
  syscall

// void rankle_switch_stack(void** save, void* resume)
FUNCTION(rankle_switch_stack)
  push %rbp
  push %rbx
  push %r12
  push %r13
  push %r14
  push %r15
  sub $8, %rsp
  stmxcsr (%rsp)
  fnstcw 4(%rsp)
  mov (%rsp), %eax
  movzwl 4(%rsp), %edx
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  // Loading the floating-point modes is slow, and they seldom differ.
  cmp (%rsp), %eax
  jne 2f
  cmp 4(%rsp), %dx
  jne 2f
1:
  add $8, %rsp
  pop %r15
  pop %r14
  pop %r13
  pop %r12
  pop %rbx
  pop %rbp
  ret
2:
  ldmxcsr (%rsp)
  fldcw 4(%rsp)
  jmp 1b

// A new thread's first code, on a stack that holds the registers that clone() returns with, in the order of gregset_t.
FUNCTION(rankle_thread_entry)
  .cfi_startproc
  .cfi_undefined rip
  mov %rsp, %rdi
  call rankle_thread_begins
  pop %r8
  pop %r9
  pop %r10
  pop %r11
  pop %r12
  pop %r13
  pop %r14
  pop %r15
  pop %rdi
  pop %rsi
  pop %rbp
  pop %rbx
  pop %rdx
  mov 24(%rsp), %rcx  // rip. A system call destroys rcx anyway.
  mov 16(%rsp), %rsp
  xor %eax, %eax
  jmp *%rcx
  .cfi_endproc

// long rankle_clone_thread(flags, stack, tls): the child starts in rankle_thread_entry.
FUNCTION(rankle_clone_thread)
  mov %rdx, %r8
  mov $56, %eax  // SYS_clone
  syscall
  test %rax, %rax
  jz rankle_thread_entry
  ret

// void rankle_pass_baton_and_exit(uint32_t* baton): the next actor may reuse this thread's stack at once.
FUNCTION(rankle_pass_baton_and_exit)
  movl $1, (%rdi)
  mov $1, %esi    // FUTEX_WAKE
  mov $1, %edx
  mov $202, %eax  // SYS_futex
  syscall
  xor %edi, %edi
  mov $60, %eax   // SYS_exit
  syscall

.section .note.GNU-stack, "", @progbits
