#include "runtime/entry/syscalls/channels.h"

#include <sys/eventfd.h>

#include <cerrno>

#include "os/counter.h"
#include "runtime/core/steps.h"

namespace rankle::runtime {

bool is_modelled_channel(int fd) {
  return descriptor(fd).kind == DescriptorKind::kChannel && channel_of<os::Outside>(fd) == nullptr;
}

uint64_t interest_in(const Descriptor& entry) {
  // An eventfd has no name that holds in every process, so it shares the sockets' bit.
  if (entry.is_socket || entry.is_anonymous || entry.object == kNone) return 1;
  return uint64_t{2} << the_world().scene().objects[entry.object].key % 63;
}

void channel_step(const Syscall& call, int fd, Access access) {
  auto& world = the_world();
  const Descriptor entry = descriptor(fd);
  if (world.has_company()) end_startup();
  step({.kind = OpKind::kChannel, .access = access, .object = entry.object, .site = call.site()}, call.name());
  touch_channel(entry, access);
}

void touch_channel(const Descriptor& entry, Access access) {
  auto& world = the_world();
  if (entry.object != kNone) world.touch(entry.object, access);
  if (entry.is_socket || entry.is_anonymous) world.touch(world.object(ObjectKind::kChannel, kNone, 0), access);
}

void wake_pollers(uint64_t interests) { the_world().wake_interested(the_world().state().io, interests); }

Wake wait_for_io(const Syscall& call, uint64_t interests, ObjectId object, Nanos deadline) {
  auto& world = the_world();
  const auto describe = [&](WaitReport& report) {
    if (object == kNone) return;
    report.what << world.journal().text(world.objects()[object].label);
    const ActorId owner = world.objects()[object].owner;
    if (owner != kNone && world.actors()[owner].state != world::ActorState::kFinished) report.blockers.push_back(owner);
  };
  const Wake wake =
      wait({call.name(), world.state().io, deadline, world::Timer::kTimeout, true, interests, call.site(), describe});
  if (object != kNone) world.touch(object, Access::kWrite);
  return wake;
}

uint32_t readiness_of(int fd) {
  if (descriptor(fd).kind == DescriptorKind::kClosed) return POLLNVAL;
  if (descriptor(fd).kind != DescriptorKind::kChannel) return os::kReadable | os::kWritable;
  if (auto* outside = channel_of<os::Outside>(fd)) {
    pollfd asked{fd, os::kReadable | os::kWritable | POLLPRI | POLLRDHUP, 0};
    while (sys(SYS_poll, &asked, 1, 0) == -EINTR) continue;
    outside->set_readiness(asked.revents);
  }
  if (auto* reader = channel_of<os::SignalReader>(fd)) look_at_signals(*reader);
  return os::readiness(*description(fd));
}

ChannelInUse::ChannelInUse(const Syscall& call, int fd)
    : call_(call),
      fd_(fd),
      entry_(descriptor(fd)),
      description_(*description(fd)),
      hold_(io().hold(local.process, description_)) {}

ChannelInUse::~ChannelInUse() {
  const bool closes = description_.references == 1;
  io().let_go(local.process, hold_);
  if (closes) wake_others();
}

long ChannelInUse::await_change(Nanos deadline) {
  const Wake wake = wait_for_io(call_, interest_in(entry_), entry_.object, deadline);
  touch_channel(entry_, Access::kWrite);
  if (wake != Wake::kWoken) return wake == Wake::kTimeout ? -EAGAIN : kRestart;
  const bool needs_descriptor = the_world().settings().first_edition() || description_.as<os::Outside>() != nullptr;
  return needs_descriptor && description(fd_) != &description_ ? -EBADF : 0;
}

long ChannelInUse::await(uint32_t event) {
  const auto* socket = description_.as<os::Socket>();
  const Nanos timeout = socket == nullptr ? 0 : socket->options().timeout(event == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO);
  const Nanos deadline = timeout == 0 ? kForever : the_world().now() + timeout;
  for (;;) {
    // A socket with a timeout is never restarted: signal(7).
    if (const long error = await_change(deadline)) return error == kRestart && timeout != 0 ? -EINTR : error;
    if (auto* reader = description_.as<os::SignalReader>()) look_at_signals(*reader);
    const uint32_t events = description_.as<os::Outside>() != nullptr ? readiness_of(fd_) : os::readiness(description_);
    if ((events & (event | POLLHUP | POLLERR)) != 0) return 0;
  }
}

long open_pipe(long placeholder, int flags) {
  return open_channel(placeholder, flags & (O_ACCMODE | O_NONBLOCK | O_APPEND | O_DIRECT),
                      [&]() -> os::Pipe& { return io().pipe(identity_of(placeholder)); });
}

long create_pipe(int* ends, int flags) {
  if (const long error = sys(SYS_pipe2, ends, flags)) return error;
  open_pipe(ends[0], O_RDONLY | (flags & O_NONBLOCK));
  open_pipe(ends[1], O_WRONLY | flags);
  channel_of<os::Pipe>(ends[0])->make_anonymous();
  return 0;
}

long create_counter(unsigned count, int flags) {
  return open_channel(sys(SYS_eventfd2, 0, flags), O_RDWR | (flags & O_NONBLOCK), [&]() -> os::Counter& {
    return io().make<os::Counter>(io(), count, (flags & EFD_SEMAPHORE) != 0);
  });
}

}  // namespace rankle::runtime
