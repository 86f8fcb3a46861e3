// Moving bytes through channels.
#include <climits>
#include <csignal>

#include "os/counter.h"
#include "runtime/core/signals.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/envelopes.h"

namespace rankle::runtime {
namespace {

long check_buffers(const Syscall& call, const Buffers& buffers) {
  const bool has_offset = call.number == SYS_pread64 || call.number == SYS_pwrite64 || call.number == SYS_preadv ||
                          call.number == SYS_pwritev ||
                          ((call.number == SYS_preadv2 || call.number == SYS_pwritev2) && call.arg[3] != -1);
  if (has_offset) return -ESPIPE;
  if (buffers.all().size() > IOV_MAX) return -EINVAL;
  for (const iovec& buffer : buffers.all()) {
    if (buffer.iov_base == nullptr && buffer.iov_len > 0) return -EFAULT;
  }
  return 0;
}

// Nobody else runs meanwhile, so nobody sees the flag change.
long run_without_blocking(const Syscall& call) {
  const int fd = call.integer(0);
  const long flags = sys(SYS_fcntl, fd, F_GETFL);
  sys(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
  const long result = call.run();
  sys(SYS_fcntl, fd, F_SETFL, flags);
  return result;
}

long try_once(const Syscall& call, const os::Description& open, bool sending, os::Cursor& bytes,
              os::Envelope& envelope) {
  if (auto* pipe = open.as<os::Pipe>()) return sending ? pipe->write(open, bytes) : pipe->read(open, bytes);
  if (auto* counter = open.as<os::Counter>()) return sending ? counter->write(bytes) : counter->read(bytes);
  if (auto* notifier = open.as<os::Notifier>()) return sending ? -EBADF : notifier->read(bytes);
  if (auto* reader = open.as<os::SignalReader>()) return sending ? -EINVAL : read_signals(*reader, bytes);
  if (auto* socket = open.as<os::Socket>()) {
    if (sending) return socket->send(bytes, envelope);
    return bytes.left() == 0 && !is_socket_call(call) ? 0 : socket->receive(bytes, envelope);
  }
  return open.as<os::Outside>() != nullptr ? run_without_blocking(call) : -EINVAL;
}

long move_bytes(const Syscall& call, bool sending, os::Cursor bytes, os::Envelope& envelope) {
  auto& world = the_world();
  ChannelInUse channel(call, call.integer(0));
  const auto* socket = channel->as<os::Socket>();
  const bool is_outside = channel->as<os::Outside>() != nullptr;
  const bool is_stream = socket != nullptr ? socket->type() == SOCK_STREAM : channel->as<os::Pipe>() != nullptr;
  if (((is_outside ? sys(SYS_fcntl, call.arg[0], F_GETFL) : channel->flags) & O_NONBLOCK) != 0)
    envelope.flags |= MSG_DONTWAIT;
  const bool blocks = (envelope.flags & MSG_DONTWAIT) == 0;
  const bool wants_all = blocks && is_stream && (sending || (envelope.flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
  for (long done = 0;;) {
    long result = try_once(call, *channel, sending, bytes, envelope);
    if (result == -EAGAIN && blocks && (result = channel.await(sending ? POLLOUT : POLLIN)) == 0) continue;
    if (result == -EPIPE && is_stream && (done == 0 || socket == nullptr) && (envelope.flags & MSG_NOSIGNAL) == 0) {
      raise_signal(local.process, world.current(), SIGPIPE);
    }
    if (result == -EAGAIN) note_poll(world.journal().text(world.objects()[channel.entry().object].label));
    const bool is_empty_message = result == 0 && sending && socket != nullptr && !is_stream;
    if (result <= 0 && !is_empty_message) return done > 0 ? done : result;
    // A heartbeat over UDP is no progress until somebody takes it.
    if (!sending || socket == nullptr || !socket->is_udp()) world.note_progress();
    channel.wake_others();
    done += result;
    if (!wants_all || bytes.left() == 0 || (!sending && envelope.parcels != nullptr)) return done;
  }
}

long transfer(const Syscall& call, bool sending) {
  const int fd = call.integer(0);
  const Buffers buffers(call);
  if (const long error = check_buffers(call, buffers)) return error;
  channel_step(call, fd);
  if (descriptor(fd).kind != DescriptorKind::kChannel) return call.run();  // Its number has gone to a file.
  os::Envelope envelope{.flags = message_flags(call), .pid = the_world().my_process().pid};
  const auto* socket = channel_of<os::Socket>(fd);
  if (socket == nullptr) {
    if (is_socket_call(call) && is_modelled_channel(fd)) return -ENOTSOCK;
    return move_bytes(call, sending, os::Cursor(buffers.all()), envelope);
  }
  if ((envelope.flags & MSG_OOB) != 0) lose_control("the program used MSG_OOB, which is not modelled");
  if ((envelope.flags & MSG_ERRQUEUE) != 0) return -EAGAIN;
  // The socket may be gone after the wait.
  const int family = socket->family();
  const bool wants_credentials = socket->options().is_on(SOL_SOCKET, SO_PASSCRED);
  long result = sending ? read_envelope(call, *socket, envelope) : 0;
  if (result == 0) result = move_bytes(call, sending, os::Cursor(buffers.all()), envelope);
  if (result >= 0 && !sending) write_envelope(call, family, wants_credentials, envelope);
  take_back_parcels(envelope);
  return result;
}

}  // namespace

long receive_from_channel(const Syscall& call) {
  const bool is_timer = channel_of<os::Timer>(call.integer(0)) != nullptr && !is_socket_call(call);
  return is_timer ? read_timer(call) : transfer(call, false);
}

long send_to_channel(const Syscall& call) { return transfer(call, true); }

}  // namespace rankle::runtime
