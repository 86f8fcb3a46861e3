// Runs Detour::before, and goes on into the function. %r11 points to the Detour; see detour.h.

#define PUSH(r) push %r; .cfi_adjust_cfa_offset 8
#define POP(r) pop %r; .cfi_adjust_cfa_offset -8

.text
.globl rankle_detour_entry
.hidden rankle_detour_entry
.type rankle_detour_entry, @function
.p2align 4
rankle_detour_entry:
  .cfi_startproc
  PUSH(r11)
  PUSH(r15); PUSH(r14); PUSH(r13); PUSH(r12); PUSH(rbp); PUSH(rbx)
  PUSH(r9); PUSH(r8); PUSH(rcx); PUSH(rdx); PUSH(rsi); PUSH(rdi)
  mov %r11, %rdi
  mov %rsp, %rsi
  call *(%r11)
  POP(rdi); POP(rsi); POP(rdx); POP(rcx); POP(r8); POP(r9)
  add $48, %rsp
  .cfi_adjust_cfa_offset -48
  POP(r11)
  jmp *16(%r11)
  .cfi_endproc

.section .note.GNU-stack, "", @progbits
