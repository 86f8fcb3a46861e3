// All that one run of a build tool found and left: enough to tell whether another run would do the same, and to do it.
#pragma once

#include <span>

#include "runtime/adapters/tools/file_state.h"
#include "runtime/base/buffer.h"
#include "runtime/core/api.h"

namespace rankle::runtime::tools {

using Path = Text<4096>;

enum class Use : uint8_t { kRead, kExecute, kList, kWrite, kReplace };

class Record {
 public:
  // A part of the record's bytes.
  struct Slice {
    uint32_t at = 0;
    uint32_t size = 0;
  };

  struct Entry {
    Slice path;
    FileState before;
    uint64_t listing = 0;  // Of a folder that the tool listed.
    bool executed = false;
    bool written = false;  // The tool tried to change it.
    bool replaced = false;
    bool changed = false;  // The rest is set only if it did.
    FileState after;
    Slice content;  // Or the target of a link.
  };

  // While the tool runs, before each of its calls takes effect.
  void note(const Path& path, Use use);
  // The tool did something that the record cannot hold.
  void spoil() { spoiled_ = true; }
  void finish(int status, const File& output, const File& errors);

  bool save(const char* path) const;
  bool load(const char* path);
  void clear();

  // Whether the files are now as the tool found them. With `times`, their order in time counts too.
  bool applies(bool times) const;
  // Leaves the files as the tool left them.
  void replay(bool times) const;

  bool spoiled() const { return spoiled_; }
  int status() const { return header_.status; }
  std::string_view output() const { return text(header_.output); }
  std::string_view errors() const { return text(header_.errors); }
  // Sorted by path, once the record is finished.
  std::span<Entry> entries() const {
    return {reinterpret_cast<Entry*>(entries_.data()), entries_.size() / sizeof(Entry)};
  }
  const char* path(const Entry& entry) const { return bytes_.data() + entry.path.at; }

 private:
  struct Header {
    int status = 0;
    Slice output;
    Slice errors;
    uint64_t entry_bytes = 0;
  };

  std::string_view text(Slice slice) const { return {bytes_.data() + slice.at, slice.size}; }
  Slice keep(std::string_view bytes);
  Slice keep(const File& file);
  Entry* entry_for(const Path& path);
  void keep_result(Entry& entry);
  void restore(const Entry& entry) const;

  Header header_;
  bool spoiled_ = false;
  Buffer entries_;
  Buffer bytes_;
  Buffer index_;  // A hash table of positions in `entries_`, plus 1.
};

}  // namespace rankle::runtime::tools
