// The table of system calls: who answers each, how fully, and which of its arguments name files. Dispatch, the routing
// of paths, the build tools' seccomp filter and docs/system-calls.md all come from it.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>

#include <cstdint>
#include <span>
#include <utility>

namespace rankle::os {

enum class Effect : uint8_t {
  kNoPath,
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

constexpr PathArgument kOpenFile{0, kNoArgument};

struct PathCall {
  Effect effect = Effect::kNoPath;
  PathArgument target;
  bool follows = false;        // A link at the end of the path, unless the flags say otherwise.
  int8_t flags = kNoArgument;  // AT_ flags, or a rename's.
  PathArgument source;
  long by_path = 0;  // For a call on a descriptor: its twin that takes a path in that place.
};

// Which file of runtime/entry answers the call.
enum class Family : uint8_t {
  kPlain,  // None: its support says what happens.
  kProcess,
  kIdentity,
  kSignal,
  kTime,
  kFutex,
  kMemory,
  kDescriptor,
  kSocket,
  kPoll,
  kTimer,
  kAlarm,
  kSignalReader,
  kQueue,
  kSystemV,
  kNotification,
  kPath,
};

enum class Support : uint8_t {
  kModelled,
  kPartly,   // The row's limit says how far.
  kPassed,   // The kernel does it.
  kIgnored,  // It succeeds, and does nothing.
  kAbsent,   // It fails with ENOSYS.
};

struct SystemCall {
  long number;
  Family family;
  Support support;
  const char* limit = "";
  PathCall paths;
};

std::span<const SystemCall> system_calls();
// Null if rankle does not know the call.
const SystemCall* find_system_call(long number);
// Null if the call names no file.
const PathCall* find_path_call(long number);
const char* system_call_name(long number);

// Makes a creat() the open() that it stands for.
inline void spell_out_creat(long& number, std::span<long, 6> arguments) {
  if (number != SYS_creat) return;
  number = SYS_open;
  arguments[2] = std::exchange(arguments[1], O_CREAT | O_WRONLY | O_TRUNC);
}

}  // namespace rankle::os
