"""random_channel_calls.py SEED CALLS: makes seeded calls on pipes, sockets, epolls and locks, and prints each result.

No call blocks. Sockets stay far from full, since their room differs between kernels.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import random
import select
import signal
import socket
import struct
import sys
import termios
import zlib

rng = random.Random(int(sys.argv[1]))
libc = ctypes.CDLL(None, use_errno=True)
kinds = {}  # Of the open descriptors.
sent = {}
sigpipes = []
CLOSED = 60
SOCKETS = ("stream", "dgram", "seqpacket", "tcp", "udp")
EVENTS = [select.POLLIN, select.POLLOUT, select.POLLIN | select.POLLOUT | select.POLLRDHUP, 0]


def keep(kind, *descriptors):
    for descriptor in descriptors:
        fd = descriptor if isinstance(descriptor, int) else descriptor.detach()
        os.set_blocking(fd, False)
        kinds[fd] = kind
        sent[fd] = 0


def pick(*wanted):
    return rng.choice([fd for fd, kind in kinds.items() if not wanted or kind in wanted] or [CLOSED])


@contextlib.contextmanager
def borrowed(fd):
    borrower = socket.socket(fileno=fd)
    try:
        yield borrower
    finally:
        borrower.detach()


def on_socket(call, *wanted):
    def run():
        fd = pick(*(wanted or SOCKETS))
        with borrowed(fd) as borrower:
            return kinds[fd], call(borrower)

    return run


def pair():
    kind = rng.choice(["stream", "dgram", "seqpacket"])
    keep(kind, *socket.socketpair(type=getattr(socket, "SOCK_" + kind.upper())))


def tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ends = socket.create_connection(listener.getsockname()), listener.accept()[0]
    for end in ends:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    keep("tcp", *ends)


def udp_pair():
    ends = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
    for end in ends:
        end.bind(("127.0.0.1", 0))
    for end, other in zip(ends, ends[::-1], strict=True):
        end.connect(other.getsockname())
        fcntl.fcntl(end, fcntl.F_DUPFD, 200)  # The port stays ours, so nothing goes to a stranger.
    keep("udp", *ends)


def listen():
    listener = socket.socket(socket.AF_UNIX)
    with contextlib.closing(listener):
        listener.bind(rng.choice("ab"))
        listener.listen(rng.randrange(3))
        keep("listener", listener)


def connect():
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
        client.connect(rng.choice("ab"))
        keep("stream", client)


def payload(fd):
    if kinds.get(fd) == "pipe":
        return rng.randbytes(rng.choice([0, 1, 100, 3000, 4096, 5000, 30000]))
    if kinds.get(fd) == "eventfd":
        return struct.pack("Q", rng.choice([0, 1, 2, 2**64 - 2, 2**64 - 1]))[: rng.choice([8, 8, 8, 4])]
    sent[fd] = sent.get(fd, 0) + 1
    if sent[fd] > 10:
        raise OSError(errno.ENOBUFS, "left out")
    # Kernels differ in whether an unread empty packet resets a connection.
    return rng.randbytes(rng.choice([int(kinds.get(fd) == "seqpacket"), 1, 7, 100]))


def shown(data):
    return len(data), zlib.crc32(data)


def write():
    fd = pick("pipe", "eventfd", "epoll", *SOCKETS)
    return kinds.get(fd), os.write(fd, payload(fd))


def read():
    fd = pick("pipe", "eventfd", "epoll", "listener", *SOCKETS)
    return kinds.get(fd), shown(os.read(fd, rng.choice([0, 3, 8, 200, 5000, 70000])))


def receive(end):
    flags = rng.choice([0, 0, socket.MSG_PEEK])
    data, control, result, _ = end.recvmsg(rng.choice([3, 200]), rng.choice([0, 64]), flags)
    for _, _, fds in control:
        for (fd,) in struct.iter_unpack("i", fds):
            keep("pipe", fd)
    return shown(data), len(control), result


def pass_descriptor():
    ends = socket.socketpair()
    socket.send_fds(ends[0], [b"x"], [fd := pick()])
    ends[0].send(b"y")
    if rng.random() < 0.8:
        data, fds, flags, _ = socket.recv_fds(ends[1], 8, rng.randrange(2))
        keep(kinds[fd], *fds)
        print(data, len(fds), flags)
    for end in ends:
        end.close()


def close():
    os.close(fd := pick())
    return kinds.pop(fd)


def poll():
    poller = select.poll()
    for _ in range(3):
        poller.register(pick(), rng.choice(EVENTS))
    return [(kinds.get(fd), fd, events) for fd, events in poller.poll(0)]


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def change_epoll():
    events = rng.choice(EVENTS) | rng.choice([0, 0, select.EPOLLET, select.EPOLLONESHOT])
    epoll, fd = pick("epoll"), pick()
    if kinds.get(fd) in ("dgram", "tcp") and events & select.POLLOUT:
        events &= ~select.EPOLLET  # Linux repeats this edge when it frees a packet, or a delayed ACK arrives.
    if kinds.get(fd) == "epoll" and fd > epoll:
        return None  # Linux also limits how deep they nest.
    return (
        kinds.get(fd),
        fd,
        events,
        checked(libc.epoll_ctl(epoll, rng.choice([1, 1, 1, 2, 3]), fd, struct.pack("=IQ", events, fd))),
    )


def wait_on_epoll():
    events = ctypes.create_string_buffer(12 * 64)
    count = checked(libc.epoll_wait(pick("epoll"), events, 64, 0))
    return sorted((fd, kinds.get(fd, ""), bits) for bits, fd in struct.iter_unpack("=IQ", events.raw[: 12 * count]))


def record_lock():
    command = rng.choice([fcntl.F_SETLK, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLK, fcntl.F_GETLK, fcntl.F_OFD_GETLK])
    tests = command in (fcntl.F_GETLK, fcntl.F_OFD_GETLK)
    kind = rng.choice([fcntl.F_RDLCK, fcntl.F_WRLCK] + [fcntl.F_UNLCK] * (not tests))
    lock = struct.pack("hhqqi4x", kind, os.SEEK_SET, rng.randrange(8), rng.randrange(-2, 4), 0)
    return struct.unpack_from("h", fcntl.fcntl(pick("file"), command, lock))[0] == fcntl.F_UNLCK


MAKERS = {
    "pipe": lambda: keep("pipe", *os.pipe2(rng.choice([0, 0, 0, os.O_DIRECT]))),
    "fifo": lambda: keep("pipe", os.open("fifo", os.O_NONBLOCK | rng.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR]))),
    "reopen": lambda: keep("pipe", os.open(f"/proc/self/fd/{pick('pipe')}", os.O_NONBLOCK | os.O_RDONLY)),
    "eventfd": lambda: keep("eventfd", os.eventfd(rng.randrange(2), rng.choice([0, os.EFD_SEMAPHORE]))),
    "epoll": lambda: keep("epoll", checked(libc.epoll_create1(0))),
    "file": lambda: keep("file", os.open("locked", rng.choice([os.O_RDWR, os.O_RDWR, os.O_RDONLY]))),
    "socketpair": pair,
    "tcp": tcp_pair,
    "udp": udp_pair,
    "listen": listen,
    "connect": connect,
    "accept": on_socket(lambda listener: keep("stream", listener.accept()[0]), "listener"),
    "dup": lambda: keep(kinds.get(fd := pick()), os.dup(fd)),
    "pass": pass_descriptor,
}
CALLS = {
    "write": write,
    "read": read,
    "send": on_socket(lambda end: end.send(payload(end.fileno()), socket.MSG_NOSIGNAL)),
    "recvmsg": on_socket(receive),
    "poll": poll,
    "select": lambda: select.select([pick(), pick()], [pick()], [pick()], 0),
    "epoll_ctl": change_epoll,
    "epoll_wait": wait_on_epoll,
    "record lock": record_lock,
}
RARE_CALLS = {
    "close": close,
    "shutdown": on_socket(lambda end: (how := rng.randrange(3), end.shutdown(how))),
    "unlink": lambda: os.unlink(rng.choice("ab")),
    "error": on_socket(lambda end: end.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)),
    "peer": on_socket(lambda end: bool(end.getpeername())),
    "unread": lambda: fcntl.ioctl(pick("pipe", "eventfd", *SOCKETS), termios.FIONREAD, b"1234"),
    "flags": lambda: fcntl.fcntl(pick(), fcntl.F_GETFL) & (os.O_ACCMODE | os.O_NONBLOCK),
    "resize": lambda: fcntl.fcntl(pick("pipe"), fcntl.F_SETPIPE_SZ, rng.choice([1, 10000, 65536])),
    "flock": lambda: fcntl.flock(
        pick("file"), fcntl.LOCK_NB | rng.choice([fcntl.LOCK_SH, fcntl.LOCK_EX, fcntl.LOCK_UN])
    ),
}

signal.signal(signal.SIGPIPE, lambda *_: sigpipes.append(1))
os.closerange(3, 256)
os.mkfifo("fifo")
os.close(os.open("locked", os.O_CREAT))
for _ in range(int(sys.argv[2])):
    name, call = rng.choice(list(rng.choices([MAKERS, CALLS, RARE_CALLS], [1, 7, 2])[0].items()))
    if len(kinds) > 12:
        name, call = "close", close
    try:
        print(name, call(), len(sigpipes))
    except OSError as error:
        # Kernels differ in which of these they check first.
        either = name in ("write", "send") and error.errno == errno.ENOTCONN
        print(name, errno.errorcode[errno.EPIPE if either else error.errno], len(sigpipes))
