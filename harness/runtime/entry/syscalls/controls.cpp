// fcntl() and ioctl(). A request that is not known ends the run, by name, since any answer could be wrong.
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <charconv>

#include "runtime/base/buffer.h"
#include "runtime/entry/syscalls/channels.h"

namespace rankle::runtime {
namespace {

[[noreturn]] void refuse_request(const Syscall& call) {
  char digits[8];
  const char* end = std::to_chars(digits, std::end(digits), static_cast<uint32_t>(call.arg[1]), 16).ptr;
  lose_control(Text("the program made the ", call.name(), " request 0x", std::string_view(digits, end),
                    " on descriptor ", call.integer(0), ", which is not modelled"));
}

long resize_pipe(const Syscall& call, os::Pipe& pipe) {
  const long capacity = pipe.set_capacity(static_cast<unsigned>(call.arg[2]));
  touch_channel(descriptor(call.integer(0)), Access::kWrite);
  if (pipe.unread() > 0) wake_pollers(interest_in(descriptor(call.integer(0))));
  return capacity;
}

long count_unread(const Syscall& call) {
  const int fd = call.integer(0);
  if (descriptor(fd).kind == DescriptorKind::kChannel) channel_step(call, fd, Access::kRead);
  if (!is_modelled_channel(fd)) return call.run();
  const auto* pipe = channel_of<os::Pipe>(fd);
  const auto* socket = channel_of<os::Socket>(fd);
  const auto* notifier = channel_of<os::Notifier>(fd);
  const long count = pipe != nullptr       ? pipe->unread()
                     : socket != nullptr   ? socket->unread()
                     : notifier != nullptr ? notifier->unread()
                                           : -ENOTTY;
  if (count >= 0) *call.pointer<int>(2) = static_cast<int>(count);
  return std::min(count, 0L);
}

// The machine's network interfaces are the real ones: netdevice(7).
bool asks_about_interfaces(unsigned request) {
  constexpr unsigned kQuestions[] = {SIOCGIFNAME,    SIOCGIFCONF,    SIOCGIFFLAGS,  SIOCGIFADDR, SIOCGIFDSTADDR,
                                     SIOCGIFBRDADDR, SIOCGIFNETMASK, SIOCGIFMETRIC, SIOCGIFMTU,  SIOCGIFHWADDR,
                                     SIOCGIFINDEX,   SIOCGIFTXQLEN,  SIOCGIFMAP,    SIOCETHTOOL};
  return std::ranges::find(kQuestions, request) != std::end(kQuestions);
}

Answer control_socket(const Syscall& call, const os::Socket& socket, unsigned request) {
  if (asks_about_interfaces(request)) {
    const File probe(sys(SYS_socket, socket.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return sys(SYS_ioctl, probe.fd(), request, call.arg[2]);
  }
  // All that was sent has arrived, and nothing is urgent.
  if (request == SIOCOUTQ || request == SIOCOUTQNSD || request == SIOCATMARK) return *call.pointer<int>(2) = 0;
  return std::nullopt;
}

Answer control_file(const Syscall& call, unsigned request) {
  switch (request) {
    case FICLONE:
    case FICLONERANGE:
    case FS_IOC_FIEMAP:
      return -EOPNOTSUPP;  // As on many file systems.
    case FIGETBSZ:
    case FS_IOC_GETFLAGS:
    case FS_IOC_FSGETXATTR:
      return call.run();
    default:
      return std::nullopt;
  }
}

}  // namespace

long control_description(const Syscall& call) {
  constexpr int kChangeable = O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME;
  const int fd = call.integer(0), command = call.integer(1), value = call.integer(2);
  const bool wants_signals =
      command == F_NOTIFY || command == F_SETLEASE ||
      (command == F_SETFL && (value & O_ASYNC) != 0 && descriptor(fd).kind == DescriptorKind::kChannel);
  if (wants_signals) refuse_request(call);
  if (!is_modelled_channel(fd)) return call.run();
  os::Description& open = *description(fd);
  auto* pipe = open.as<os::Pipe>();
  if (command == F_GETFL) return open.flags;
  if (command == F_SETFL) return open.flags = (open.flags & ~kChangeable) | (value & kChangeable), 0;
  if (command == F_GETPIPE_SZ && pipe != nullptr) return pipe->capacity();
  return command == F_SETPIPE_SZ && pipe != nullptr ? resize_pipe(call, *pipe) : call.run();
}

long control_device(const Syscall& call) {
  const int fd = call.integer(0);
  const auto request = static_cast<unsigned>(call.arg[1]);
  if (request == FIONREAD) return count_unread(call);
  if (request == FIOCLEX || request == FIONCLEX)
    return sys(SYS_fcntl, fd, F_SETFD, request == FIOCLEX ? FD_CLOEXEC : 0);
  if (request == FIOASYNC && *call.pointer<int>(2) != 0) refuse_request(call);
  const bool is_for_terminals = _IOC_TYPE(request) == 'T';
  if (is_modelled_channel(fd)) {
    os::Description& open = *description(fd);
    if (request == FIONBIO) return open.set_blocking(*call.pointer<int>(2) == 0), 0;
    const auto* socket = open.as<os::Socket>();
    if (socket == nullptr || (is_for_terminals && request != SIOCOUTQ)) return -ENOTTY;
    if (const Answer answer = control_socket(call, *socket, request)) return *answer;
  } else if (is_for_terminals || asks_about_interfaces(request) || description(fd) == nullptr) {
    return call.run();
  } else if (const Answer answer = control_file(call, request)) {
    return *answer;
  }
  refuse_request(call);
}

}  // namespace rankle::runtime
