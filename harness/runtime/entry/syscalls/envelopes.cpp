#include "runtime/entry/syscalls/envelopes.h"

#include <sys/stat.h>

#include <cerrno>

#include "runtime/base/buffer.h"
#include "runtime/entry/syscalls/parcels.h"
#include "runtime/files/route.h"

namespace rankle::runtime {
namespace {

long refuse_outside(std::string_view address, int error) {
  the_world().journal().remark(
      Text<>("The program tried to reach ", address, ", which is outside it. rankle made that call fail."));
  return -error;
}

long read_rights(msghdr& header, os::Envelope& envelope) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_len < CMSG_LEN(0)) return -EINVAL;
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    const size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (const int fd : std::span(reinterpret_cast<const int*>(CMSG_DATA(part)), count)) {
      if (descriptor(fd).kind == DescriptorKind::kClosed) return -EBADF;
      if (envelope.parcels == nullptr) envelope.parcels = &io().make<os::Parcels>();
      if (envelope.parcels->full()) return -EINVAL;
      envelope.parcels->push_back(wrap_descriptor(fd));
    }
  }
  return 0;
}

// Appends control messages to a header, as far as they fit.
class ControlWriter {
 public:
  explicit ControlWriter(msghdr& header) : header_(header), room_(std::exchange(header.msg_controllen, 0)) {}

  size_t room_for_data() const { return std::max(room_ - header_.msg_controllen, CMSG_LEN(0)) - CMSG_LEN(0); }
  void add(int type, std::string_view data) {
    if (data.size() > room_for_data()) header_.msg_flags |= MSG_CTRUNC;
    if (data.size() > room_for_data() || data.empty()) return;
    auto* part = reinterpret_cast<cmsghdr*>(static_cast<char*>(header_.msg_control) + header_.msg_controllen);
    part->cmsg_len = CMSG_LEN(data.size());
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = type;
    std::memcpy(CMSG_DATA(part), data.data(), data.size());
    header_.msg_controllen = std::min(header_.msg_controllen + CMSG_SPACE(data.size()), room_);
  }

 private:
  msghdr& header_;
  size_t room_;
};

void write_rights(msghdr& header, ControlWriter& control, os::Envelope& envelope) {
  os::Parcels& parcels = *envelope.parcels;
  const auto count = static_cast<uint32_t>(std::min<size_t>(parcels.size(), control.room_for_data() / sizeof(int)));
  int fds[os::Parcels::capacity()];
  for (uint32_t i = 0; i < count; ++i) fds[i] = unwrap_descriptor(parcels[i], (envelope.flags & MSG_CMSG_CLOEXEC) != 0);
  control.add(SCM_RIGHTS, {reinterpret_cast<const char*>(fds), count * sizeof(int)});
  if (count < parcels.size()) header.msg_flags |= MSG_CTRUNC;
  parcels.assign(std::span(parcels).subspan(count));
}

}  // namespace

bool is_socket_call(const Syscall& call) {
  return call.number == SYS_sendto || call.number == SYS_recvfrom || call.number == SYS_sendmsg ||
         call.number == SYS_recvmsg;
}

int message_flags(const Syscall& call) {
  if (call.number == SYS_recvfrom || call.number == SYS_sendto) return call.integer(3);
  return is_socket_call(call) ? call.integer(2) : 0;
}

bool is_local(const os::Address& address) {
  if (address.is_any() || address.is_loopback()) return true;
  const int family = address.is_v4() ? AF_INET : AF_INET6;
  sockaddr_in6 raw{};
  socklen_t size = sizeof raw;
  os::write_name(family, {.address = {.host = address.host}}, &raw, &size);
  const File probe(sys(SYS_socket, family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return sys(SYS_bind, probe.fd(), &raw, size) == 0;
}

long find_socket_file(os::Name& name) {
  struct stat status {};
  if (const long error = private_files::private_sys(SYS_stat, Text<128>(name.text()).c_str(), &status)) return error;
  name.file = identity_of(status);
  return S_ISSOCK(status.st_mode) ? 0 : -ECONNREFUSED;
}

long read_destination(const os::Socket& socket, const void* given, socklen_t size, bool sends, os::Name& name) {
  if (const long error = os::read_name(socket.family(), given, size, name)) return error;
  if (socket.family() != AF_UNIX) {
    if (!is_local(name.address)) return sends ? refuse_outside(name.address.text(), ENETUNREACH) : -ENETUNREACH;
    name.address = name.address.as_destination();
    return 0;
  }
  if (!name.is_path()) return name.is_set() ? 0 : -EINVAL;
  if (const long error = find_socket_file(name)) return error;
  return io().network().has_ever_bound(name.file) ? 0 : refuse_outside(name.text(), ECONNREFUSED);
}

long read_envelope(const Syscall& call, const os::Socket& socket, os::Envelope& envelope) {
  if (!is_socket_call(call)) return 0;
  msghdr header{.msg_name = call.pointer<void>(4), .msg_namelen = static_cast<socklen_t>(call.arg[5])};
  if (call.number == SYS_sendmsg) header = *call.pointer<msghdr>(1);
  if (header.msg_name != nullptr && header.msg_namelen > 0 && socket.type() == SOCK_DGRAM) {
    if (const long error = read_destination(socket, header.msg_name, header.msg_namelen, true, envelope.name))
      return error;
    if (!envelope.name.is_set()) return -EINVAL;
  }
  return socket.family() == AF_UNIX ? read_rights(header, envelope) : 0;
}

void write_envelope(const Syscall& call, int family, bool wants_credentials, os::Envelope& envelope) {
  const auto write_sender = [&](void* out, socklen_t* size) {
    if (envelope.name.is_set()) return os::write_name(family, envelope.name, out, size);
    if (out != nullptr && size != nullptr) *size = 0;
  };
  if (call.number == SYS_recvfrom) write_sender(call.pointer<void>(4), call.pointer<socklen_t>(5));
  if (call.number != SYS_recvmsg) return;
  msghdr& header = *call.pointer<msghdr>(1);
  write_sender(header.msg_name, &header.msg_namelen);
  header.msg_flags = (envelope.was_cut ? MSG_TRUNC : 0) | (envelope.flags & MSG_CMSG_CLOEXEC);
  ControlWriter control(header);
  if (wants_credentials) {
    control.add(SCM_CREDENTIALS, bytes_of(ucred{envelope.pid, static_cast<uid_t>(sys(SYS_getuid)),
                                                static_cast<gid_t>(sys(SYS_getgid))}));
  }
  if (envelope.parcels != nullptr) write_rights(header, control, envelope);
}

void take_back_parcels(os::Envelope& envelope) {
  if (envelope.parcels == nullptr) return;
  for (const os::Parcel& parcel : *envelope.parcels) drop_descriptor(parcel);
  io().free(*std::exchange(envelope.parcels, nullptr));
}

}  // namespace rankle::runtime
