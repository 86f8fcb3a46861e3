// timerfd in virtual time. The descriptor is a datagram socket, to which whoever first notices the expiry sends a byte.
#pragma once

#include "runtime/entry/net/network.h"

namespace rankle::runtime::net {

long create_timer(const Syscall& call);
long set_timer(const Syscall& call);
long get_timer(const Syscall& call);
long read_timer(const Syscall& call, Socket& timer);

// Makes the expired timers readable, and returns when the next one expires.
Nanos fire_timers();

}  // namespace rankle::runtime::net
