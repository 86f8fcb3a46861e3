#include "runtime/entry/syscalls/parcels.h"

#include "protocol/station.h"
#include "runtime/entry/syscalls/channels.h"

namespace rankle::runtime {
namespace {

// SYS_sendmsg or SYS_recvmsg, of one ticket with one descriptor.
bool exchange(long number, uint64_t& ticket, int& fd, int flags = 0) {
  struct {
    size_t length = CMSG_LEN(sizeof(int));
    int level = SOL_SOCKET;
    int type = SCM_RIGHTS;
    int fd;
  } control{.fd = fd};
  iovec bytes{&ticket, sizeof ticket};
  msghdr header{.msg_iov = &bytes, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  const long result = sys(number, protocol::kParcelFd, &header, flags | MSG_DONTWAIT);
  fd = control.fd;
  return result > 0 && (header.msg_flags & MSG_CTRUNC) == 0;
}

void deposit(uint64_t ticket, int fd) {
  if (!exchange(SYS_sendmsg, ticket, fd))
    lose_control("the program sent more descriptors than rankle can hold unreceived");
}

int fetch(uint64_t wanted, int flags) {
  uint64_t ticket = 0;
  for (int fd = -1; exchange(SYS_recvmsg, ticket, fd, flags); sys(SYS_close, fd)) {
    if (ticket == wanted) return --the_world().parcels(), fd;
    deposit(ticket, fd);
  }
  lose_control("the program has no room for a descriptor that was sent to it");
}

}  // namespace

os::Parcel wrap_descriptor(int fd) {
  const os::Parcel parcel{description(fd), io().next_ticket()};
  if (the_world().parcels()++ == 0) {  // Earlier schedules may have left some.
    uint64_t ticket = 0;
    for (int stale = -1; exchange(SYS_recvmsg, ticket, stale);) sys(SYS_close, stale);
  }
  deposit(parcel.ticket, fd);
  if (parcel.description != nullptr) ++parcel.description->references;
  return parcel;
}

int unwrap_descriptor(const os::Parcel& parcel, bool close_on_exec) {
  const int fd = fetch(parcel.ticket, close_on_exec ? MSG_CMSG_CLOEXEC : 0);
  note_new(fd, parcel.description);
  if (parcel.description != nullptr) io().release(*parcel.description);
  return fd;
}

void drop_descriptor(const os::Parcel& parcel) {
  sys(SYS_close, fetch(parcel.ticket, 0));
  if (parcel.description != nullptr) io().release(*parcel.description);
  wake_pollers(~uint64_t{0});
}

}  // namespace rankle::runtime
