// The program's own Unix sockets. Its abstract names are kept apart from other schedules', and it reaches only sockets
// that it bound itself.

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "runtime/base/buffer.h"
#include "runtime/entry/net/network.h"
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/files/route.h"

namespace rankle::runtime::net {
namespace {

constexpr socklen_t kPathAt = offsetof(sockaddr_un, sun_path);
constexpr std::string_view kAbstract = "@";

// The address that the kernel gets for one that the program gave. Netlink's pass unchanged.
Name real_name(const void* given, socklen_t size) {
  Name name;
  name.size = given == nullptr ? 0 : std::min(size, name.size);
  if (given != nullptr) std::memcpy(&name.address, given, name.size);
  if (name.address.sun_family != AF_UNIX || name.size <= kPathAt || name.address.sun_path[0] != '\0') return name;
  return Name(Text<128>(kAbstract, std::string_view(name.address.sun_path + 1, name.size - kPathAt - 1)));
}

void show_name(const Name& real, void* out, socklen_t* size) {
  const std::string_view suffix = real.suffix();
  const std::string_view path(real.address.sun_path, strnlen(real.address.sun_path, sizeof real.address.sun_path));
  if (const std::string_view known = private_files::as_program_knows(path); known.size() < path.size()) {
    sockaddr_un shown{.sun_family = AF_UNIX};
    return copy_out(&shown, kPathAt + known.copy(shown.sun_path, known.size()) + 1, out, size);
  }
  if (!suffix.starts_with(kAbstract)) return copy_out(&real.address, real.size, out, size);
  sockaddr_un shown{.sun_family = AF_UNIX};
  std::memcpy(shown.sun_path + 1, suffix.data() + 1, suffix.size() - 1);
  copy_out(&shown, kPathAt + suffix.size(), out, size);
}

Text<128> path_of(const Name& name) {
  const char* path = name.address.sun_path;
  const char* end = name.address.sun_family == AF_UNIX ? std::find(path, std::end(name.address.sun_path), '\0') : path;
  return Text<128>(std::string_view(path, end));
}

// 0 if no socket file is there.
uint64_t socket_file(const Name& name) {
  struct stat status {};
  const bool found =
      private_files::private_sys(SYS_stat, path_of(name).c_str(), &status) == 0 && S_ISSOCK(status.st_mode);
  return found ? trace::mix(status.st_dev, status.st_ino) : 0;
}

// The kernel's address for a socket file. A private one's path may be too long, so it goes through an open folder.
class FileAddress {
 public:
  // `number` stands for what the call does to the path: SYS_mknod or SYS_stat.
  FileAddress(const Name& given, long number) : name(given), folder_(open_folder(number)) {}

  Name name;
  long error = 0;

 private:
  long open_folder(long number) {
    const Text<128> path = path_of(name);
    private_files::Request request{.number = number, .arg = {to_register(path.c_str())}};
    if (path.size() > 0) error = private_files::route(request).value_or(0);
    if (error != 0 || request.replaced == 0) return -1;
    const std::string_view real = reinterpret_cast<const char*>(request.arg[0]), folder = os::folder_of(real);
    const bool fits = real.size() < sizeof name.address.sun_path;
    const long fd = fits ? -1 : sys(SYS_open, Text<4096>(folder).c_str(), O_PATH | O_CLOEXEC);
    const auto reachable = fits ? Text<108>(real) : Text<108>("/proc/self/fd/", fd, real.substr(folder.size()));
    name.address = {.sun_family = AF_UNIX};
    name.size = kPathAt + reachable.view().copy(name.address.sun_path, reachable.size()) + 1;
    return fd;
  }

  File folder_;
};

long check_inside(const Name& name) {
  const uint64_t file = socket_file(name);
  const auto& own = network().socket_files;
  if (file == 0 || std::find(own.begin(), own.end(), file) != own.end()) return 0;
  return refuse_outside(path_of(name), ECONNREFUSED);
}

long bind_name(const Syscall& call) {
  const Name name = real_name(call.pointer<void>(1), call.arg[2]);
  channel_step(call, call.integer(0));
  const FileAddress real(name, SYS_mknod);
  const long result = real.error != 0 ? real.error : sys(SYS_bind, call.arg[0], &real.name.address, real.name.size);
  if (result != 0) return result == -EEXIST ? -EADDRINUSE : result;
  if (const uint64_t file = socket_file(name); file != 0) {
    if (network().socket_files.full())
      lose_control("the program bound more Unix sockets than rankle can keep track of");
    network().socket_files.push_back(file);
    if (name.address.sun_path[0] == '/') note_file_changed(path_of(name));
  }
  return 0;
}

long connect_name(const Syscall& call) {
  const Name name = real_name(call.pointer<void>(1), call.arg[2]);
  channel_step(call, call.integer(0));
  if (const long error = check_inside(name)) return error;
  const FileAddress real(name, SYS_stat);
  return real.error != 0 ? real.error : connect_to(call, &real.name.address, real.name.size);
}

Answer send_to_name(const Syscall& call) {
  Syscall real = call;
  msghdr header{.msg_name = call.pointer<void>(4), .msg_namelen = static_cast<socklen_t>(call.arg[5])};
  if (call.number == SYS_sendmsg) header = *call.pointer<msghdr>(1);
  if (header.msg_name == nullptr) return std::nullopt;
  Name name = real_name(header.msg_name, header.msg_namelen);
  if (const long error = check_inside(name)) return error;
  const FileAddress file(name, SYS_stat);
  if (file.error != 0) return file.error;
  name = file.name;
  header.msg_name = &name.address;
  header.msg_namelen = name.size;
  if (call.number == SYS_sendmsg) {
    real.arg[1] = to_register(&header);
  } else {
    real.arg[4] = to_register(&name.address);
    real.arg[5] = name.size;
  }
  return send_to_channel(real);
}

Answer receive_from_name(const Syscall& call) {
  if (call.arg[4] == 0) return std::nullopt;
  Name name;
  Syscall real = call;
  real.arg[4] = to_register(&name.address);
  real.arg[5] = to_register(&name.size);
  const long result = receive_from_channel(real);
  if (result >= 0) show_name(name, call.pointer<void>(4), call.pointer<socklen_t>(5));
  return result;
}

long get_option(const Syscall& call) {
  const long result = call.run();
  if (result != 0 || call.integer(1) != SOL_SOCKET || call.integer(2) != SO_PEERCRED) return result;
  auto& pid = call.pointer<ucred>(3)->pid;
  for (const world::Process& process : the_world().processes()) {
    if (process.real_pid == pid) pid = process.pid;
  }
  return 0;
}

}  // namespace

Answer on_unix_call(Syscall& call) {
  Name name;
  long result = 0;
  switch (call.number) {
    case SYS_bind:
      return bind_name(call);
    case SYS_connect:
      return connect_name(call);
    case SYS_listen:
      channel_step(call, call.integer(0));
      the_world().note_progress();
      return call.run();
    case SYS_sendto:
    case SYS_sendmsg:
      return send_to_name(call);
    case SYS_recvfrom:
      return receive_from_name(call);
    case SYS_getsockopt:
      return get_option(call);
    case SYS_accept:
    case SYS_accept4:
      result = accept_from(call, name);
      break;
    case SYS_getsockname:
    case SYS_getpeername:
      result = sys(call.number, call.arg[0], &name.address, &name.size);
      break;
    default:
      return std::nullopt;
  }
  if (result >= 0) show_name(name, call.pointer<void>(1), call.pointer<socklen_t>(2));
  return result;
}

}  // namespace rankle::runtime::net
