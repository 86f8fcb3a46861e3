// POSIX message queues. Their names are the schedule's own.
#include <mqueue.h>
#include <sys/eventfd.h>

#include <cerrno>

#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/clock.h"

namespace rankle::runtime {
namespace {

// Returns the queue that the call names, or null.
os::NamedQueue* step_on_names(const Syscall& call) {
  auto& world = the_world();
  if (world.has_company()) end_startup();
  step({.kind = OpKind::kChannel, .object = world.object(ObjectKind::kOther, kNone, SYS_mq_open), .site = call.site()},
       call.name());
  return io().find_queue(call.pointer<const char>(0));
}

long open_queue(const Syscall& call) {
  constexpr mq_attr kLargest{.mq_maxmsg = 10, .mq_msgsize = 8192};  // Linux's defaults, and its limits for a user.
  const int flags = call.integer(1);
  const mq_attr& wanted = call.arg[3] == 0 || (flags & O_CREAT) == 0 ? kLargest : *call.pointer<const mq_attr>(3);
  os::NamedQueue* queue = step_on_names(call);
  if (queue != nullptr && (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return -EEXIST;
  if (queue == nullptr) {
    if ((flags & O_CREAT) == 0) return note_poll("a message queue to appear"), -ENOENT;
    const bool is_privileged = sys(SYS_geteuid) == 0;
    const bool is_large = wanted.mq_maxmsg > kLargest.mq_maxmsg || wanted.mq_msgsize > kLargest.mq_msgsize;
    if (wanted.mq_maxmsg < 1 || wanted.mq_msgsize < 1 || (is_large && !is_privileged)) return -EINVAL;
    queue = &io().make_queue(call.pointer<const char>(0), wanted.mq_maxmsg, wanted.mq_msgsize);
    the_world().note_progress();
  }
  return open_channel(sys(SYS_eventfd2, 0, EFD_CLOEXEC), flags & (O_ACCMODE | O_NONBLOCK), [&]() -> os::NamedQueue& {
    queue->hold();
    return *queue;
  });
}

long transfer(const Syscall& call, bool sending) {
  const auto* time = call.pointer<const timespec>(4);
  if (!is_valid(time)) return -EINVAL;
  ChannelInUse channel(call, call.integer(0));
  if (sending ? !channel->writes() : !channel->reads()) return -EBADF;
  os::NamedQueue& queue = *channel->as<os::NamedQueue>();
  const std::span buffer(call.pointer<char>(1), static_cast<size_t>(call.arg[2]));
  unsigned unused = 0;
  unsigned& priority = sending || call.arg[3] == 0 ? unused : *call.pointer<unsigned>(3);
  long result = 0;
  while ((result = sending ? queue.send(buffer, call.arg[3]) : queue.receive(buffer, priority)) == -EAGAIN) {
    if (!channel->blocks()) return note_poll("a message queue"), result;
    if (const long error = channel.await_change(deadline_at(CLOCK_REALTIME, time)))
      return error == -EAGAIN ? -ETIMEDOUT : error;
  }
  if (result >= 0) the_world().note_progress(), channel.wake_others();
  return result;
}

long change_attributes(const Syscall& call, os::Description& open) {
  const os::NamedQueue& queue = *open.as<os::NamedQueue>();
  const mq_attr before{open.flags & O_NONBLOCK, static_cast<long>(queue.most_messages),
                       static_cast<long>(queue.message_size), static_cast<long>(queue.count())};
  if (const auto* wanted = call.pointer<const mq_attr>(1)) open.set_blocking((wanted->mq_flags & O_NONBLOCK) == 0);
  if (auto* old = call.pointer<mq_attr>(2)) *old = before;
  return 0;
}

}  // namespace

Answer on_queue_call(Syscall& call) {
  if (call.number == SYS_mq_open) return open_queue(call);
  if (call.number == SYS_mq_unlink) {
    os::NamedQueue* queue = step_on_names(call);
    return queue == nullptr ? -ENOENT : (io().unlink_queue(*queue), 0);
  }
  const int fd = call.integer(0);
  if (channel_of<os::NamedQueue>(fd) != nullptr) channel_step(call, fd);
  if (channel_of<os::NamedQueue>(fd) == nullptr) return -EBADF;
  return call.number == SYS_mq_getsetattr ? change_attributes(call, *description(fd))
                                          : transfer(call, call.number == SYS_mq_timedsend);
}

}  // namespace rankle::runtime
