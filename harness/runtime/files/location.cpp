#include "runtime/files/location.h"

#include <fcntl.h>

#include <cerrno>

#include "runtime/base/syscall.h"
#include "runtime/base/words.h"

namespace rankle::runtime::private_files {
namespace {

using os::is_under;

constexpr int kMostLinks = 40;  // path_resolution(7)

// The user's folders do not change, so each is looked at once.
uint64_t known_folders[1024];

// Only one actor runs at a time, and a thread's stack may be too small for these.
char link_target[4096];
Static<Text<8192>> remainders[2];
Static<Text<1100>> tree;

std::string_view read_link(const char* path) {
  return {link_target, static_cast<size_t>(std::max(0L, sys(SYS_readlink, path, link_target, sizeof link_target)))};
}

bool has_path(std::string_view target) { return target.starts_with('/') && !target.ends_with(" (deleted)"); }

}  // namespace

os::PathTable* table() { return the_world().heap().find_root<os::PathTable>(world::Tenant::kFiles); }

os::PathEntry& entry_for(std::string_view path) {
  world::Heap& heap = the_world().heap();
  return heap.root<os::PathTable>(world::Tenant::kFiles).add(heap, path);
}

bool stays_real(std::string_view path) {
  const world::Settings& settings = the_world().settings();
  if (is_under(path, settings.scratch) || is_under(path, settings.private_folder) || is_under(path, "/proc") ||
      is_under(path, "/sys"))
    return true;
  if (is_under(path, "/dev") && !is_under(path, "/dev/shm")) return true;
  for (std::string_view list = settings.real_paths; !list.empty();) {
    if (const std::string_view real = take_item(list, '\n'); real == "/" || is_under(path, real)) return true;
  }
  return false;
}

std::string_view private_tree() {
  if (tree->size() == 0) *tree << the_world().settings().private_folder << world::kPrivateTree;
  return *tree;
}

std::string_view as_program_knows(std::string_view real) {
  if (!is_under(real, private_tree())) return real;
  return real.size() == private_tree().size() ? "/" : real.substr(private_tree().size());
}

long path_of(Caller caller, int fd, LongText& path, bool* is_private) {
  Text<64> link("/proc/");
  caller == kSelf ? link << "self" : link << caller;
  fd == AT_FDCWD ? link << "/cwd" : link << "/fd/" << fd;
  std::string_view real = read_link(link.c_str());
  path.truncate(0);
  bool elsewhere = is_under(real, private_tree());
  for (std::string_view above = real; !elsewhere && table() != nullptr && !above.empty();
       above = os::folder_of(above)) {
    const std::string_view moved = table()->moved_to(above);
    if (moved.empty()) continue;
    if (moved == os::PathTable::kRemoved) return kRemovedInPrivate;
    path << moved;
    real.remove_prefix(above.size());
    elsewhere = true;
  }
  path << as_program_knows(real);
  if (is_private != nullptr) *is_private = elsewhere || is_under(path, the_world().settings().private_folder);
  return has_path(path) ? 0 : path.size() == 0 ? -EBADF : path.view().starts_with('/') ? -ENOENT : -ENOTDIR;
}

void Location::set(std::string_view canonical) {
  if (canonical.data() != path.c_str()) path.truncate(0), path << canonical;
  path.truncate(canonical.size());
  real = stays_real(path);
  side = real || table() == nullptr ? Side::kUser : table()->side_of(path);
}

const char* Location::in_private_tree() const {
  scratch_.truncate(0);
  return (scratch_ << private_tree() << path).c_str();
}

const char* Location::on_disk(bool as_given) const {
  const bool is_private = side == Side::kOwn || (side == Side::kMerged && table()->find(path)->own_attributes);
  scratch_.truncate(0);
  scratch_ << (is_private ? private_tree() : "") << path << (as_given ? ending : "");
  return scratch_.size() == 0 ? "/" : scratch_.c_str();
}

long Location::look(struct stat& info) const { return sys(SYS_lstat, on_disk(), &info); }

// Looks at the part that was just added. Returns whether it is a link, whose target is then in `link_target`.
bool Location::visit(Caller caller, bool is_last) {
  const uint64_t hash = trace::hash_text(path);
  uint64_t& known = known_folders[hash % std::size(known_folders)];
  if (side == Side::kMerged || (side == Side::kUser && known == hash)) return false;
  struct stat info {};
  if (const long failure = look(info); failure != 0) {
    if (!is_last) error = failure;
    return false;
  }
  if (S_ISDIR(info.st_mode) && is_users()) known = hash;
  if (!S_ISLNK(info.st_mode)) {
    if (!is_last && !S_ISDIR(info.st_mode)) error = -ENOTDIR;
    return false;
  }
  const Text<32> pid(caller);
  const bool is_callers = caller != kSelf && (path.view() == "/proc/self" || path.view() == "/proc/thread-self");
  const size_t size = is_callers ? pid.view().copy(link_target, pid.size()) : read_link(on_disk()).size();
  link_target[std::min(size, sizeof link_target - 1)] = '\0';
  return true;
}

void Location::find(Caller caller, int folder, const char* given, Follows follows) {
  const std::string_view name = given == nullptr ? "" : given;
  opaque = detoured = starts_private = false;
  error = name.size() >= sizeof link_target ? -ENAMETOOLONG : 0;
  Text<8192>* remainder = &*remainders[0];
  remainder->truncate(0);
  if (!name.starts_with('/') && error == 0) {
    error = path_of(caller, folder, path, &detoured);
    opaque = error != 0 && error != kRemovedInPrivate;
    starts_private = detoured;
    *remainder << path << (name.empty() ? "" : "/");
  }
  std::string_view rest = *remainder << as_program_knows(name);
  detoured |= is_under(name, private_tree());
  set("");
  ending = "";
  for (int links = 0; !rest.empty() && error == 0;) {
    const bool has_slash = rest.find('/') != rest.npos;
    const std::string_view part = take_item(rest, '/');
    if (part.empty()) continue;
    const bool is_last = rest.find_first_not_of('/') == rest.npos;
    const bool is_dots = part == "." || part == "..";
    ending = is_dots ? "/." : has_slash ? "/" : "";
    if (part == "..") set(os::folder_of(path));
    if (is_dots) continue;
    set(path << "/" << part);
    detoured |= side == Side::kOwn;
    if ((is_last && !(has_slash ? follows.with_slash : follows.plain)) || !visit(caller, is_last)) continue;

    const std::string_view target = link_target;
    if (is_under(path, "/proc") && (target.starts_with('/') ? !has_path(target) : contains(target, ":"))) {
      opaque = true;
      return;
    }
    if (++links > kMostLinks) error = -ELOOP;
    remainder = &*remainders[links % 2];
    remainder->truncate(0);
    rest = *remainder << as_program_knows(target) << (has_slash ? "/" : "") << rest;
    set(target.starts_with('/') ? "" : os::folder_of(path));
  }
  detoured |= side == Side::kMerged && table()->find(path)->own_attributes;
}

}  // namespace rankle::runtime::private_files
