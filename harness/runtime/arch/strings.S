// Private string functions. A sanitizer intercepts libc's, and would see the runtime's own memory as racy. libc's may
// also be unusable when the runtime starts.

#define FUNCTION(name) .globl name; .hidden name; .type name, @function; .p2align 4; name: .cfi_startproc
#define END ret; .cfi_endproc

.text

FUNCTION(memmove)
  mov %rdi, %rax
  sub %rsi, %rax
  cmp %rdx, %rax
  jae memcpy
  mov %rdi, %rax
  jmp 2f
1:
  mov (%rsi,%rdx), %rcx
  mov %rcx, (%rdi,%rdx)
2:
  sub $8, %rdx
  jae 1b
  add $8, %rdx
  jz 4f
3:
  movb -1(%rsi,%rdx), %cl
  movb %cl, -1(%rdi,%rdx)
  dec %rdx
  jnz 3b
4:
END

FUNCTION(memcpy)
  mov %rdi, %rax
  cmp $256, %rdx
  jb 2f
  mov %rdx, %rcx
  rep movsb
  ret
1:
  mov (%rsi), %rcx
  mov %rcx, (%rdi)
  add $8, %rsi
  add $8, %rdi
2:
  sub $8, %rdx
  jae 1b
  add $8, %rdx
  jz 4f
3:
  movb (%rsi), %cl
  movb %cl, (%rdi)
  inc %rsi
  inc %rdi
  dec %rdx
  jnz 3b
4:
END

FUNCTION(memset)
  mov %rdi, %r8
  mov %esi, %eax
  mov %rdx, %rcx
  rep stosb
  mov %r8, %rax
END

FUNCTION(memcmp)
  xor %eax, %eax
  xor %ecx, %ecx
3:  // Past the words that are equal.
  lea 8(%rcx), %r9
  cmp %rdx, %r9
  ja 1f
  mov (%rdi,%rcx), %r8
  cmp (%rsi,%rcx), %r8
  jne 1f
  mov %r9, %rcx
  jmp 3b
1:
  cmp %rdx, %rcx
  je 2f
  movzbl (%rdi,%rcx), %eax
  movzbl (%rsi,%rcx), %r8d
  inc %rcx
  sub %r8d, %eax
  jz 1b
2:
END
.globl bcmp
.hidden bcmp
.set bcmp, memcmp

FUNCTION(memchr)
  lea -1(%rdi), %rax
  add %rdi, %rdx
1:
  inc %rax
  cmp %rdx, %rax
  je 2f
  cmp %sil, (%rax)
  jne 1b
  ret
2:
  xor %eax, %eax
END

// Aligned blocks never reach into the next page.
FUNCTION(strlen)
  mov %rdi, %rax
  mov %edi, %ecx
  and $-16, %rax
  and $15, %ecx
  mov $-1, %esi
  shl %cl, %esi
1:
  pxor %xmm0, %xmm0
  pcmpeqb (%rax), %xmm0
  pmovmskb %xmm0, %edx
  add $16, %rax
  and %esi, %edx
  mov $-1, %esi
  jz 1b
  bsf %edx, %edx
  lea -16(%rax,%rdx), %rax
  sub %rdi, %rax
END

.section .note.GNU-stack, "", @progbits
