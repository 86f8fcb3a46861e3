#include "runtime/entry/syscalls/notifications.h"

#include <cerrno>

#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/files/route.h"

namespace rankle::runtime {
namespace {

constexpr Descriptor kAnyNotifier{.kind = DescriptorKind::kChannel, .object = kNone, .is_anonymous = true};

void tell(std::string_view path, uint32_t event, uint32_t cookie) {
  for (os::Notifier& notifier : io().notifiers()) {
    if (!notifier.hear(path, event, cookie)) continue;
    touch_channel(kAnyNotifier, Access::kWrite);
    wake_pollers(interest_in(kAnyNotifier));
  }
}

[[gnu::noinline]] void tell_by_descriptor(int fd, uint32_t event) {
  tell(Path(fd, ""), event | (descriptor(fd).is_folder ? IN_ISDIR : 0), 0);
}

long add_watch(const Syscall& call, os::Notifier& notifier) {
  const Path path(AT_FDCWD, call.pointer<const char>(1));
  const auto mask = static_cast<uint32_t>(call.arg[2]);
  struct stat info {};
  note_file_read(path);
  the_world().touch(listing_of(name_of_path(path)), Access::kWrite);
  if (const long error =
          private_files::private_sys((mask & IN_DONT_FOLLOW) != 0 ? SYS_lstat : SYS_stat, path.c_str(), &info))
    return error;
  if ((mask & IN_ONLYDIR) != 0 && !S_ISDIR(info.st_mode)) return -ENOTDIR;
  note_unsearched("inotify saw only what the program did through the watched path itself, and not through a link.",
                  Risk::kCouldHideBug);
  return notifier.add_watch(path, mask);
}

}  // namespace

bool has_watches() { return !io().notifiers().empty(); }

void tell_watches(std::string_view path, uint32_t event) { tell(path, event, 0); }

void tell_watches(int fd, uint32_t event) {
  if (has_watches() && descriptor(fd).kind == DescriptorKind::kFile) tell_by_descriptor(fd, event);
}

void tell_watches_of_close(int fd) {
  if (!has_watches() || descriptor(fd).kind != DescriptorKind::kFile || description(fd)->references > 1) return;
  tell_by_descriptor(fd, (sys(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? IN_CLOSE_NOWRITE : IN_CLOSE_WRITE);
}

void tell_watches_of_removal(std::string_view path, bool is_folder) {
  tell(path, IN_DELETE_SELF, 0);
  tell(path, IN_DELETE | (is_folder ? IN_ISDIR : 0), 0);
}

void tell_watches_of_rename(std::string_view from, std::string_view to, bool is_folder) {
  const auto cookie = static_cast<uint32_t>(the_world().scene().step);
  tell(from, IN_MOVED_FROM | (is_folder ? IN_ISDIR : 0), cookie);
  tell(to, IN_MOVED_TO | (is_folder ? IN_ISDIR : 0), cookie);
  tell(from, IN_MOVE_SELF, 0);
  tell(to, IN_DELETE_SELF, 0);
  for (os::Notifier& notifier : io().notifiers()) notifier.follow_rename(from, to);
}

Answer on_notification_call(Syscall& call) {
  if (call.number == SYS_inotify_init || call.number == SYS_inotify_init1) {
    const int flags = call.number == SYS_inotify_init ? 0 : call.integer(0);
    if ((flags & ~(IN_NONBLOCK | IN_CLOEXEC)) != 0) return -EINVAL;
    return open_channel(sys(SYS_eventfd2, 0, flags), O_RDONLY | (flags & IN_NONBLOCK),
                        []() -> os::Notifier& { return io().make_notifier(); });
  }
  const int fd = call.integer(0);
  if (channel_of<os::Notifier>(fd) != nullptr) channel_step(call, fd);
  auto* notifier = channel_of<os::Notifier>(fd);
  if (notifier == nullptr) return descriptor(fd).kind == DescriptorKind::kClosed ? -EBADF : -EINVAL;
  if (call.number == SYS_inotify_add_watch) return add_watch(call, *notifier);
  wake_pollers(interest_in(descriptor(fd)));
  return notifier->remove_watch(call.integer(1));
}

}  // namespace rankle::runtime
