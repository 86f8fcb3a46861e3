// Stands in for a `syscall` instruction that would have returned to %rcx. Like one, it keeps every register but %rax,
// %rcx and %r11; of the vector registers, it keeps the parts that libc's generic code uses.

#define RED_ZONE 128
#define VECTORS 976  // After the ucontext_t.
#define FRAME (VECTORS + 256)
#define GREG(index) (40 + 8 * index)(%rsp)

.text
.globl rankle_shortcut_entry, rankle_stubs
.hidden rankle_shortcut_entry, rankle_stubs
.type rankle_shortcut_entry, @function
.p2align 4
rankle_shortcut_entry:
  .cfi_startproc simple
  .cfi_signal_frame
  .cfi_def_cfa rsp, 0
  .cfi_register rip, rcx
  mov %rsp, %r11
  lea -RED_ZONE(%rsp), %rsp
  .cfi_def_cfa_offset RED_ZONE
  push %rcx
  push %rbp
  .cfi_def_cfa_offset RED_ZONE + 16
  .cfi_offset rip, -RED_ZONE - 8
  .cfi_offset rbp, -RED_ZONE - 16
  mov %rsp, %rbp
  .cfi_def_cfa_register rbp
  sub $FRAME, %rsp
  and $-16, %rsp

  .set n, 0
  .irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, r11, rcx
  mov %\register, GREG(n)  // The last two are REG_RSP and REG_RIP.
  .set n, n + 1
  .endr
  mov (%rbp), %rcx
  mov %rcx, GREG(10)
  .irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps %xmm\i, VECTORS + 16 * \i(%rsp)
  .endr

  mov %rsp, %rdi
  call rankle_shortcut_call

  .irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps VECTORS + 16 * \i(%rsp), %xmm\i
  .endr
  mov GREG(0), %r8
  mov GREG(1), %r9
  mov GREG(2), %r10
  mov GREG(8), %rdi
  mov GREG(9), %rsi
  mov GREG(10), %rbp
  mov GREG(12), %rdx
  mov GREG(13), %rax
  mov GREG(16), %rcx
  mov GREG(15), %rsp
  jmp *%rcx
  .cfi_endproc

.p2align 5
rankle_stubs:
  .fill 128 * 32, 1, 0xcc

.section .note.GNU-stack, "", @progbits
