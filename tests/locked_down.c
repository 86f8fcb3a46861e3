// locked_down docker|rr COMMAND... runs the command under a filter that refuses what that tool refuses.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ANSWER(call, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict)
#define DENY(call) ANSWER(call, SECCOMP_RET_ERRNO | EPERM)
#define ANSWER_IF(call, test, value, verdict)                                                                         \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 4), LOAD(args), BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1), \
      BPF_STMT(BPF_RET | BPF_K, verdict), LOAD(nr)
#define NAMESPACES (CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET)

// What the default profile keeps from a container with no added capability.
static struct sock_filter docker[] = {
    LOAD(nr),
    DENY(unshare),
    DENY(setns),
    DENY(mount),
    DENY(umount2),
    DENY(pivot_root),
    DENY(open_tree),
    DENY(fsopen),
    DENY(userfaultfd),
    DENY(perf_event_open),
    DENY(bpf),
    DENY(keyctl),
    DENY(kcmp),
    DENY(pidfd_getfd),
    DENY(process_madvise),
    DENY(io_uring_setup),
    DENY(get_mempolicy),
    DENY(set_mempolicy),
    DENY(mbind),
    DENY(move_pages),
    DENY(sethostname),
    ANSWER(clone3, SECCOMP_RET_ERRNO | ENOSYS),
    ANSWER_IF(clone, BPF_JSET, NAMESPACES, SECCOMP_RET_ERRNO | EPERM),
    ANSWER_IF(personality, BPF_JEQ, 0xffffffff, SECCOMP_RET_ALLOW),
    ANSWER_IF(personality, BPF_JSET, ADDR_NO_RANDOMIZE, SECCOMP_RET_ERRNO | EPERM),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

// Up to 5.9, a prctl that rr does not know ends the recording if the kernel accepts it.
static struct sock_filter rr[] = {
    LOAD(nr),
    ANSWER_IF(prctl, BPF_JEQ, PR_SET_SYSCALL_USER_DISPATCH, SECCOMP_RET_KILL_PROCESS),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

int main(int argc, char** argv) {
  if (argc < 3) return 64;
  const struct sock_fprog filters[] = {{sizeof docker / sizeof *docker, docker}, {sizeof rr / sizeof *rr, rr}};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filters[strcmp(argv[1], "rr") == 0]) == 0)
    execvp(argv[2], argv + 2);
  perror("locked_down");
  return 70;
}
