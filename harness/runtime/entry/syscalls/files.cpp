#include "runtime/entry/syscalls/files.h"

#include <fcntl.h>

#include <cerrno>
#include <cstring>

#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/clock.h"
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/files/copies.h"
#include "runtime/files/route.h"

namespace rankle::runtime {
namespace {

Static<private_files::LongText> working_directory, other_directory;

using os::folder_of;
using os::is_under;

bool is_written(uint64_t name) {
  const ObjectId file = the_world().find_object(ObjectKind::kFile, kNone, name);
  return file != kNone && the_world().file(file).written;
}

bool is_in_system(std::string_view path) {
  return is_under(path, "/usr/lib") || is_under(path, "/usr/include") || is_under(path, "/usr/bin") ||
         is_under(path, "/lib");
}

// A lookup depends on the folders above it being there.
void touch_folders(std::string_view path) {
  if (!the_world().state().searcher_on) return;
  do {
    path = folder_of(path);
    the_world().touch(file_object(path), Access::kRead);
  } while (is_in_scratch(folder_of(path)));
}

// As a C programmer would write the call.
const char* plain_name(const Syscall& call) {
  switch (call.number) {
    case SYS_openat:
      return "open";
    case SYS_newfstatat:
    case SYS_statx:
      return "stat";
    case SYS_getdents64:
      return "readdir";
    default:
      return call.name();
  }
}

}  // namespace

Path::Path(int directory, const char* path) {
  std::string_view rest = private_files::as_program_knows(path == nullptr ? "" : path);
  if (!rest.starts_with('/') && directory == AT_FDCWD) {
    // A private folder may be renamed at any time.
    if (working_directory->size() == 0 || private_files::table() != nullptr) {
      private_files::path_of(private_files::kSelf, AT_FDCWD, *working_directory);
    }
    *this << *working_directory;
  } else if (!rest.starts_with('/')) {
    private_files::path_of(private_files::kSelf, directory, *other_directory);
    *this << *other_directory;
  }
  if (size() == 1) truncate(0);
  while (!rest.empty()) {
    const std::string_view part = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    if (part == "..") {
      truncate(folder_of(view()).size());
    } else if (!part.empty() && part != ".") {
      *this << "/" << part;
    }
  }
  if (size() == 0) *this << "/";
}

void forget_working_directory() { working_directory->truncate(0); }

bool is_in_scratch(std::string_view path) {
  return is_under(path, the_world().settings().scratch) || is_under(path, "/dev/shm");
}

bool changed_system_files() { return is_written(name_of_path("/usr")); }

bool is_steady(std::string_view path) { return is_in_system(path) && !changed_system_files(); }

uint64_t name_of_path(std::string_view path) {
  // Without mount namespaces, each worker's scratch folder has another path.
  const std::string_view scratch = the_world().settings().scratch;
  return is_under(path, scratch) ? ~trace::hash_text(path.substr(scratch.size())) : trace::hash_text(path);
}

ObjectId file_object(std::string_view path) {
  auto& world = the_world();
  const ObjectId file = world.object(ObjectKind::kFile, kNone, name_of_path(path));
  world.file(file).in_scratch = is_in_scratch(path);
  if (world.settings().detailed) world.label(file, path);
  return file;
}

ObjectId shared_file(std::string_view path) {
  const bool shared =
      is_in_scratch(path) || is_written(name_of_path(path)) || is_written(name_of_path(folder_of(path)));
  return shared ? file_object(path) : kNone;
}

ObjectId listing_of(uint64_t folder_name) { return the_world().object(ObjectKind::kOther, kNone, folder_name | 1); }

void step_on_file(const Syscall& call, ObjectId file, Access access) {
  if (the_world().has_company()) end_startup();
  step({.kind = OpKind::kFile, .access = access, .object = file, .site = call.site()}, plain_name(call));
}

ObjectId step_to_read(const Syscall& call, std::string_view path) {
  const ObjectId file = shared_file(path);
  if (file != kNone) step_on_file(call, file, Access::kRead);
  // Another actor may be about to change a file that nobody has changed yet, and exhaustive search must try both
  // orders.
  if (file != kNone || the_world().order().strategy == search::Strategy::kExhaustive) note_file_read(path);
  return file;
}

ObjectId step_to_read(const Syscall& call, int fd) {
  Descriptor& entry = descriptor(fd);
  if (entry.kind != DescriptorKind::kFile) return kNone;
  if (entry.object == kNone && is_written(entry.path))
    entry.object = the_world().object(ObjectKind::kFile, kNone, entry.path);
  const ObjectId file = entry.object;
  if (file != kNone) step_on_file(call, file, Access::kRead);
  return file;
}

long note_result(long result, ObjectId file) {
  auto& world = the_world();
  if (file == kNone) return result;
  world.observe(std::min(result, 0L));
  if (result >= 0 || !world.settings().detailed) return result;
  const char* error = strerrorname_np(static_cast<int>(-result));
  detail(error == nullptr ? "error" : error);
  note_poll(Text<1024>(world.journal().text(world.objects()[file].label), result == -ENOENT   ? " to appear"
                                                                          : result == -EEXIST ? " to go away"
                                                                                              : ""));
  return result;
}

void note_content_changed(ObjectId file) {
  auto& world = the_world();
  world.touch(file, Access::kWrite);
  world.file(file).written = true;
  world.file(file).modified = world.spend(trace::kMicrosecond);
  shared().station.files_changed = true;
}

void note_file_changed(std::string_view path) {
  auto& world = the_world();
  note_content_changed(file_object(path));
  if (is_in_system(path)) note_content_changed(file_object("/usr"));
  touch_folders(path);
  const ObjectId folder = file_object(folder_of(path));
  world.file(folder).written = true;
  world.file(folder).modified = world.now();
  world.touch(listing_of(world.objects()[folder].name), Access::kRead);
  world.note_progress();
}

void note_file_read(std::string_view path) {
  if (!the_world().state().searcher_on) return;
  the_world().touch(file_object(path), Access::kRead);
  touch_folders(path);
}

long run_privately(const Syscall& call, bool was_looked_at) {
  private_files::Request request{.number = call.number, .by_program = true, .was_looked_at = was_looked_at};
  std::copy_n(call.arg, std::size(call.arg), request.arg);
  return private_files::run(request);
}

bool is_private(int fd) {
  bool found = false;
  if (private_files::table() != nullptr) private_files::path_of(private_files::kSelf, fd, *other_directory, &found);
  return found;
}

void virtualize(struct stat& info, ObjectId file) {
  private_files::show_original(info);
  if (file == kNone) return;
  const world::FileHistory& object = the_world().file(file);
  // Files outside the scratch folder that were there before keep their times.
  if (!object.written && !object.in_scratch) return;
  if (object.modified == kForever) return;  // The program has set them.
  info.st_atim = info.st_mtim = info.st_ctim = time_on(CLOCK_REALTIME, object.modified);
}

}  // namespace rankle::runtime
