// The system calls that name a file: what each does, and which of its arguments say where.
#pragma once

#include <sys/syscall.h>

#include <cstdint>

namespace rankle::os {

enum class Effect : uint8_t {
  kLook,
  kOpen,  // Its flags follow the path.
  kAlter,
  kTruncate,
  kCreate,  // From here on, a call is about an entry of a folder.
  kRemove,
  kLink,
  kRename,
};

constexpr int8_t kNoArgument = -1;
constexpr long kFchmodat2 = 452;  // Linux 6.6.

// Indexes of arguments.
struct PathArgument {
  int8_t folder = kNoArgument;
  int8_t path = kNoArgument;
};

struct PathCall {
  long number;
  Effect effect;
  PathArgument target;
  bool follows = false;        // A link at the end of the path, unless the flags say otherwise.
  int8_t flags = kNoArgument;  // AT_ flags, or a rename's.
  PathArgument source;
  long by_path = 0;  // For a call on a descriptor: its twin that takes a path in that place.
};

constexpr PathArgument kFirst{kNoArgument, 0}, kSecond{kNoArgument, 1}, kAt{0, 1}, kDescriptor{0, kNoArgument};

constexpr PathCall kPathCalls[] = {
    {SYS_newfstatat, Effect::kLook, kAt, true, 3},
    {SYS_openat, Effect::kOpen, kAt, true},
    {SYS_open, Effect::kOpen, kFirst, true},
    {SYS_stat, Effect::kLook, kFirst, true},
    {SYS_lstat, Effect::kLook, kFirst},
    {SYS_statx, Effect::kLook, kAt, true, 2},
    {SYS_access, Effect::kLook, kFirst, true},
    {SYS_faccessat, Effect::kLook, kAt, true},
    {SYS_faccessat2, Effect::kLook, kAt, true, 3},
    {SYS_readlink, Effect::kLook, kFirst},
    {SYS_readlinkat, Effect::kLook, kAt},
    {SYS_statfs, Effect::kLook, kFirst, true},
    {SYS_chdir, Effect::kLook, kFirst, true},
    {SYS_execve, Effect::kLook, kFirst, true},
    {SYS_execveat, Effect::kLook, kAt, true, 4},
    {SYS_getxattr, Effect::kLook, kFirst, true},
    {SYS_lgetxattr, Effect::kLook, kFirst},
    {SYS_listxattr, Effect::kLook, kFirst, true},
    {SYS_llistxattr, Effect::kLook, kFirst},
    {SYS_setxattr, Effect::kAlter, kFirst, true},
    {SYS_lsetxattr, Effect::kAlter, kFirst},
    {SYS_removexattr, Effect::kAlter, kFirst, true},
    {SYS_lremovexattr, Effect::kAlter, kFirst},
    {SYS_chmod, Effect::kAlter, kFirst, true},
    {SYS_fchmodat, Effect::kAlter, kAt, true},
    {kFchmodat2, Effect::kAlter, kAt, true, 3},
    {SYS_chown, Effect::kAlter, kFirst, true},
    {SYS_lchown, Effect::kAlter, kFirst},
    {SYS_fchownat, Effect::kAlter, kAt, true, 4},
    {SYS_utime, Effect::kAlter, kFirst, true},
    {SYS_utimes, Effect::kAlter, kFirst, true},
    {SYS_futimesat, Effect::kAlter, kAt, true},
    {SYS_utimensat, Effect::kAlter, kAt, true, 3},
    {SYS_fchmod, Effect::kAlter, kDescriptor, true, kNoArgument, {}, SYS_chmod},
    {SYS_fchown, Effect::kAlter, kDescriptor, true, kNoArgument, {}, SYS_chown},
    {SYS_fsetxattr, Effect::kAlter, kDescriptor, true, kNoArgument, {}, SYS_setxattr},
    {SYS_fremovexattr, Effect::kAlter, kDescriptor, true, kNoArgument, {}, SYS_removexattr},
    {SYS_truncate, Effect::kTruncate, kFirst, true},
    {SYS_mkdir, Effect::kCreate, kFirst},
    {SYS_mkdirat, Effect::kCreate, kAt},
    {SYS_mknod, Effect::kCreate, kFirst},
    {SYS_mknodat, Effect::kCreate, kAt},
    {SYS_symlink, Effect::kCreate, kSecond},
    {SYS_symlinkat, Effect::kCreate, {1, 2}},
    {SYS_rmdir, Effect::kRemove, kFirst},
    {SYS_unlink, Effect::kRemove, kFirst},
    {SYS_unlinkat, Effect::kRemove, kAt, false, 2},
    {SYS_link, Effect::kLink, kSecond, false, kNoArgument, kFirst},
    {SYS_linkat, Effect::kLink, {2, 3}, false, 4, kAt},
    {SYS_rename, Effect::kRename, kSecond, false, kNoArgument, kFirst},
    {SYS_renameat, Effect::kRename, {2, 3}, false, kNoArgument, kAt},
    {SYS_renameat2, Effect::kRename, {2, 3}, false, 4, kAt},
};

// Null if the call names no file.
constexpr const PathCall* find_path_call(long number) {
  for (const PathCall& call : kPathCalls) {
    if (call.number == number) return &call;
  }
  return nullptr;
}

}  // namespace rankle::os
