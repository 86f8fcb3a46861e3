// A weak definition of each cuBLAS function, which ends the run as inconclusive. One in C++ takes its place.

.macro fallback name
  .section .rodata.str1.1, "aMS", @progbits, 1
1:
  .asciz "\name"
  .text
  .weak \name
  .type \name, @function
\name:
  lea 1b(%rip), %rdi
  jmp blas_call_is_not_modelled@PLT
.endm

#ifndef SONAME_ONLY
#include "cublas_calls.inc"
#endif

.section .note.GNU-stack, "", @progbits
