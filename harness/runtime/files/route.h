// Keeps a system call off the user's files: what it would change is copied, and the call is sent to the copy.
#pragma once

#include <optional>

#include "os/system_calls.h"
#include "runtime/base/syscall.h"
#include "runtime/files/location.h"

namespace rankle::runtime::private_files {

struct Request {
  Caller caller = kSelf;
  long number;
  long arg[6];                 // Paths point into this process.
  bool by_program = false;     // Only what the program itself writes can be an output.
  bool was_looked_at = false;  // The program has asked about the target before, under the name that it now gives.
  uint8_t replaced = 0;        // A bit for each argument that `route` has pointed at another path.
};

// Returns the call's result if it has failed or is done. Otherwise the kernel is to get `request` as it now is. Its new
// paths hold until the next call.
std::optional<long> route(Request& request);

// Routes the call, and makes it.
long run(Request request);

template <class... Args>
long private_sys(long number, Args... args) {
  return run({.number = number, .arg = {to_register(args)...}});
}

// Where the kernel finds what the program knows by `path`, following links. It holds until the next call.
const char* real_path(const char* path);

// Opens the private copy of the user's file or folder that `fd` is open on. Negative if there is none.
long open_successor(int fd, int flags, bool is_folder);
// Before a file is mapped for sharing, or a folder is locked. Returns a new descriptor for what is to
// take its place, or a negative number.
long open_private_twin(int fd, int flags, uint64_t largest);

// In the first process: hides what --empty-folder names, and what a replayed schedule did not find.
void start();

}  // namespace rankle::runtime::private_files
