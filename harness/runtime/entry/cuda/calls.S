// The names under which the library's functions are exported.
//
// Every known call gets a weak definition that ends the run as inconclusive; a function of that name in C++ takes its
// place. The thunks here only note in thread-local variables how a call was entered, and jump: arguments and the return
// address stay as they are.
//
// With SONAME_MAJOR set, this is the small library that bears one of NVIDIA's sonames. It holds only the calls that
// differ between versions of the runtime.

.macro function name
  .text
  .globl \name
  .type \name, @function
\name:
.endm

.macro load_name name, register
  .section .rodata.str1.1, "aMS", @progbits, 1
1:
  .asciz "\name"
  .text
  lea 1b(%rip), \register
.endm

#ifdef SONAME_MAJOR

.macro forward name, major
  function \name
  jmp rankle\major\()_\name@PLT
  function \name\()_ptsz
  jmp rankle\major\()_\name\()_ptsz@PLT
.endm

.macro by_version name, in_11, in_12, in_13
  forward \name, SONAME_MAJOR
.endm

.macro alias arguments:vararg
.endm
.macro same arguments:vararg
.endm
.macro twins arguments:vararg
.endm

#else

.macro thunk symbol, name, target
  function \symbol
  load_name \name, %r10
  mov entered_as@gottpoff(%rip), %r11
  mov %r10, %fs:(%r11)
  jmp \target@PLT
.endm

// Code that is compiled for per-thread default streams calls these forms.
.macro per_thread_forms name
  function \name\()_ptsz
  function \name\()_ptds
  mov entered_per_thread@gottpoff(%rip), %r11
  movb $1, %fs:(%r11)
  jmp \name@PLT
.endm

.macro same name, target
  .set .Lserved_\name, 1
  function \name
  jmp \target@PLT
.endm

.macro alias name, target
  .set .Lserved_\name, 1
  thunk \name, \name, \target
.endm

.macro twins names:vararg
  .irp name, \names
    alias cu\name, cuda\name
  .endr
.endm

.macro by_version name, in_11, in_12, in_13
  .set .Lversioned_\name, 1
  thunk rankle11_\name, \name, \in_11
  thunk rankle12_\name, \name, \in_12
  thunk rankle13_\name, \name, \in_13
  per_thread_forms rankle11_\name
  per_thread_forms rankle12_\name
  per_thread_forms rankle13_\name
.endm

.macro fallback name
  .ifndef .Lserved_\name
    .text
    .weak \name
    .type \name, @function
\name:
    load_name \name, %rdi
    jmp call_is_not_modelled@PLT
  .endif
.endm

.macro runtime names:vararg
  .irp name, \names
    .ifndef .Lversioned_\name
      fallback \name
      per_thread_forms \name
    .endif
  .endr
.endm

// Driver calls are also listed for cuGetProcAddress, as ExportedCall in lookup.cpp.
.macro list_call name
  .section .rodata.str1.1, "aMS", @progbits, 1
1:
  .asciz "\name"
  .section rankle_calls, "aw", @progbits
  .balign 8
  .quad 1b, \name, \name\()_ptsz
.endm

.macro driver names:vararg
  .irp name, \names
    fallback \name
    per_thread_forms \name
    list_call \name
  .endr
.endm

.macro nccl names:vararg
  .irp name, \names
    fallback \name
  .endr
.endm

#endif

// A call that got an argument for the data of edges: as _v2 in CUDA 12.3, and under its plain name in the 13 runtime.
.macro gained_edges name
  by_version cuda\name, rankle\name, rankle\name, rankle\name\()WithEdges
  alias cuda\name\()_v2, rankle\name\()WithEdges
  alias cu\name, rankle\name
  alias cu\name\()_v2, rankle\name\()WithEdges
.endm

#if !defined(SONAME_MAJOR) || SONAME_MAJOR != 0
#include "other_names.inc"
#endif
#ifndef SONAME_MAJOR
#include "known_calls.inc"  // After the other names, which need no fallback.
#endif

.section .note.GNU-stack, "", @progbits
