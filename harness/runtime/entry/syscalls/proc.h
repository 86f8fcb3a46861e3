// /proc knows the real processes, which differ from run to run, and from one fork of a snapshot to the next.
#pragma once

#include "runtime/entry/syscalls/files.h"

namespace rankle::runtime {

// The kernel knows no /proc/PID for a virtual pid, and no /proc/self/task/TID. False for any other path.
bool translate_proc_path(std::string_view path, Text<256>& real);

// Whether it may lead to the descriptors or the mappings of a process.
bool shows_this_process(std::string_view path);

// If the descriptor has just been opened on a process's `stat`, it then reads a copy with the process's virtual id and
// start time. Lock files and process monitors tell a process from a later one with the same id by those.
void disguise_stat(int fd, std::string_view path);

}  // namespace rankle::runtime
