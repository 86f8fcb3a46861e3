// Steps and waits on channels: pipes, sockets and the like.
//
// A channel's state is data in the world (os/io.h). Its descriptor is a placeholder of the same kind in the kernel,
// through which nothing ever flows. That way the kernel still picks numbers, closes on exec, and answers fstat().
//
// An actor that must wait queues in the world with a mask of the objects that interest it, and each operation on one of
// them makes it look again.
#pragma once

#include "os/io.h"
#include "os/signal_reader.h"
#include "runtime/entry/syscalls/descriptors.h"

namespace rankle::runtime {

// Makes a new descriptor lead to the channel that `make` returns. Returns `placeholder`, which may be an error.
template <class Make>
long open_channel(long placeholder, int flags, const Make& make) {
  return placeholder < 0 ? placeholder : note_new(placeholder, &io().open(&make(), flags));
}

// Null if the descriptor is open on something else.
template <class T>
T* channel_of(int fd) {
  const os::Description* open = description(fd);
  return open == nullptr ? nullptr : open->as<T>();
}
// False for a file, and for a channel that the kernel keeps.
bool is_modelled_channel(int fd);

uint64_t interest_in(const Descriptor& descriptor);
// The scheduling point before an operation on a channel. Another thread may close the descriptor meanwhile.
void channel_step(const Syscall& call, int fd, Access access = Access::kWrite);
// The step in progress looks at or changes the channel.
void touch_channel(const Descriptor& descriptor, Access access);
// After an operation that may make a descriptor ready.
void wake_pollers(uint64_t interests);
// Until `wake_pollers` with one of the interests, the deadline or a signal. `object` names the wait, and may be kNone.
Wake wait_for_io(const Syscall& call, uint64_t interests, ObjectId object, Nanos deadline = kForever);

// What poll() would show for any descriptor.
uint32_t readiness_of(int fd);

// A channel during a call that may wait. As in Linux, it stays open until the call returns, whoever closes the
// descriptor.
class ChannelInUse {
 public:
  ChannelInUse(const Syscall& call, int fd);
  ~ChannelInUse();
  ChannelInUse(const ChannelInUse&) = delete;
  ChannelInUse& operator=(const ChannelInUse&) = delete;

  os::Description* operator->() const { return &description_; }
  os::Description& operator*() const { return description_; }
  const Descriptor& entry() const { return entry_; }
  // Waits at least once, until it shows POLLIN or POLLOUT. Returns 0, kRestart, or -EAGAIN after a socket's timeout.
  long await(uint32_t event);
  // Waits once.
  long await_change(Nanos deadline);
  void wake_others() const { wake_pollers(interest_in(entry_)); }

 private:
  const Syscall& call_;
  int fd_;
  Descriptor entry_;
  os::Description& description_;
  size_t hold_;
};

// read(), write() and their relatives on a channel, with the scheduling point, waiting and waking.
long receive_from_channel(const Syscall& call);
long send_to_channel(const Syscall& call);

long create_pipe(int* ends, int flags);
// The descriptor has just been opened on a FIFO, or on another descriptor's pipe through /proc.
long open_pipe(long placeholder, int flags);
long create_counter(unsigned count, int flags);
long read_timer(const Syscall& call);
// Tells the reader which signals are pending for the caller.
void look_at_signals(os::SignalReader& reader);
long read_signals(os::SignalReader& reader, os::Cursor& bytes);

}  // namespace rankle::runtime
