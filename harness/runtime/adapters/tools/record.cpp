#include "runtime/adapters/tools/record.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/files/route.h"

namespace rankle::runtime::tools {
namespace {

using private_files::private_sys;

constexpr uint32_t kSlots = 1 << 20;

struct Times {
  int64_t then;
  int64_t now;
};

bool keep_their_order(std::span<Times> files) {
  std::sort(files.begin(), files.end(), [](const Times& a, const Times& b) { return a.then < b.then; });
  return files.end() == std::adjacent_find(files.begin(), files.end(), [](const Times& a, const Times& b) {
           return a.then == b.then ? a.now != b.now : a.now >= b.now;
         });
}

}  // namespace

Record::Slice Record::keep(std::string_view bytes) {
  const Slice slice{static_cast<uint32_t>(bytes_.size()), static_cast<uint32_t>(bytes.size())};
  bytes_.append(bytes);
  *bytes_.grow(1) = '\0';
  return slice;
}

Record::Slice Record::keep(const File& file) {
  const size_t at = bytes_.size();
  sys(SYS_lseek, file.fd(), 0, SEEK_SET);
  if (!bytes_.read_from(file.fd())) spoil();
  return {static_cast<uint32_t>(at), static_cast<uint32_t>(bytes_.size() - at)};
}

Record::Entry* Record::entry_for(const Path& path) {
  if (entries().size() > kSlots / 2) return nullptr;
  if (index_.size() == 0) index_.grow(kSlots * sizeof(uint32_t));
  auto* slots = reinterpret_cast<uint32_t*>(index_.data());
  uint64_t slot = hash_bytes(0, path) % kSlots;
  for (; slots[slot] != 0; slot = (slot + 1) % kSlots) {
    Entry& entry = entries()[slots[slot] - 1];
    if (text(entry.path) == path.view()) return &entry;
  }
  entries_.append(bytes_of(Entry{.path = keep(path), .before = examine(path.c_str())}));
  slots[slot] = entries().size();
  return &entries().back();
}

void Record::note(const Path& path, Use use) {
  Entry* entry = entry_for(path);
  if (entry == nullptr) return spoil();
  const uint32_t mode = entry->before.mode;
  if (mode != 0 && !S_ISREG(mode) && !S_ISDIR(mode)) spoil();
  if (use == Use::kWrite && entry->before.link != 0 && !entry->replaced) spoil();  // Some other path changes.
  if (use == Use::kList && entry->listing == 0 && mode != 0) entry->listing = hash_listing(path.c_str());
  entry->executed |= use == Use::kExecute && S_ISREG(look_at(path.c_str()).mode);
  entry->written |= use == Use::kWrite || use == Use::kReplace;
  entry->replaced |= use == Use::kReplace;
}

void Record::keep_result(Entry& entry) {
  const FileState& before = entry.before;
  const FileState& after = entry.after = examine(path(entry));
  entry.changed = after.mode != before.mode || after.link != before.link || after.identity != before.identity ||
                  after.content != before.content;
  if (!entry.changed) return;
  if (after.link != 0) {
    char target[4096];
    const long size = std::max(0L, private_sys(SYS_readlink, path(entry), target, sizeof target));
    entry.content = keep(std::string_view(target, size));
  } else if (S_ISREG(after.mode)) {
    entry.content = keep(File(private_files::real_path(path(entry)), O_RDONLY));
  } else if (after.mode != 0 && !S_ISDIR(after.mode)) {
    spoil();
  }
}

void Record::finish(int status, const File& output, const File& errors) {
  header_ = {.status = status, .output = keep(output), .errors = keep(errors), .entry_bytes = entries_.size()};
  const auto all = entries();
  std::sort(all.begin(), all.end(), [this](const Entry& a, const Entry& b) { return text(a.path) < text(b.path); });
  for (Entry& entry : all) {
    if (entry.written) keep_result(entry);
  }
}

bool Record::save(const char* path) const {
  const File file(path, O_WRONLY | O_CREAT | O_TRUNC);
  return file.write(bytes_of(header_)) && file.write(entries_.view()) && file.write(bytes_.view());
}

bool Record::load(const char* path) {
  clear();
  const File file(path, O_RDONLY);
  return sys(SYS_read, file.fd(), &header_, sizeof header_) == sizeof header_ &&
         entries_.read_from(file.fd(), header_.entry_bytes) && bytes_.read_from(file.fd());
}

void Record::clear() {
  entries_.clear();
  bytes_.clear();
}

bool Record::applies(bool times) const {
  Buffer new_files;
  for (const Entry& entry : entries()) {
    const FileState& then = entry.before;
    const FileState now = look_at(path(entry));
    if (now.mode != then.mode || now.link != then.link) return false;
    if (entry.listing != 0 && entry.listing != hash_listing(path(entry))) return false;
    if (!S_ISREG(now.mode)) continue;
    const bool untouched = then.settled && now.identity == then.identity;
    if (!untouched && (then.content == 0 || then.content != hash_content(path(entry)))) return false;
    if (then.content != 0) new_files.append(bytes_of(Times{then.modified, now.modified}));
  }
  return !times || keep_their_order({reinterpret_cast<Times*>(new_files.data()), new_files.size() / sizeof(Times)});
}

void Record::restore(const Entry& entry) const {
  const char* at = path(entry);
  const uint32_t permissions = entry.after.mode & ~S_IFMT;
  if (entry.after.link != 0) {
    private_sys(SYS_symlink, text(entry.content).data(), at);
  } else if (S_ISDIR(entry.after.mode)) {
    private_sys(SYS_mkdir, at, permissions);
    private_sys(SYS_chmod, at, permissions);
  } else if (entry.after.mode != 0) {
    const File file(private_sys(SYS_open, at, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (!file.write(text(entry.content))) lose_control(Text<>("rankle could not write the build output ", at));
    sys(SYS_fchmod, file.fd(), permissions);
  }
}

void Record::replay(bool times) const {
  const auto all = entries();
  // A folder sorts before its contents.
  for (auto entry = all.rbegin(); entry != all.rend(); ++entry) {
    if (!entry->changed || !entry->replaced) continue;
    if (private_sys(SYS_unlink, path(*entry)) != 0) private_sys(SYS_rmdir, path(*entry));
  }
  for (const Entry& entry : all) {
    if (entry.changed) restore(entry);
    // Build systems keep modification times in their logs, so the inputs and outputs get those of the recorded run.
    // The program sees virtual ones.
    const FileState& wanted = entry.changed ? entry.after : entry.before;
    if (times && wanted.content != 0 && look_at(path(entry)).modified != wanted.modified) {
      set_modified(path(entry), wanted.modified);
    }
  }
}

}  // namespace rankle::runtime::tools
