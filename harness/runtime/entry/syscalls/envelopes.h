// The addresses and control messages of calls on sockets.
#pragma once

#include "os/socket.h"
#include "runtime/core/call.h"

namespace rankle::runtime {

// sendto(), sendmsg(), recvfrom() or recvmsg().
bool is_socket_call(const Syscall& call);
int message_flags(const Syscall& call);

// Whether the address is one of this machine's. Nothing is sent to find out.
bool is_local(const os::Address& address);
// Reads an address to connect or send to. What lies outside the program is refused, and named if `sends`.
long read_destination(const os::Socket& socket, const void* given, socklen_t size, bool sends, os::Name& name);
// The identity of the socket file at the name's path. Returns 0, or minus errno.
long find_socket_file(os::Name& name);

// Before sending. Returns 0, or minus errno.
long read_envelope(const Syscall& call, const os::Socket& socket, os::Envelope& envelope);
// After receiving.
void write_envelope(const Syscall& call, int family, bool wants_credentials, os::Envelope& envelope);
// Closes the descriptors that nobody took.
void take_back_parcels(os::Envelope& envelope);

}  // namespace rankle::runtime
