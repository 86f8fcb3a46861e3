// A program or library on disk, read without libc.
#pragma once

#include "runtime/base/elf.h"
#include "runtime/base/export.h"

namespace rankle::runtime {

class ElfFile : public ElfImage {
 public:
  // A file that is missing has nothing in it.
  RANKLE_EXPORT explicit ElfFile(const char* path);
  RANKLE_EXPORT ~ElfFile();
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  // Why the dynamic loader would not load the runtime into this program, or null.
  const char* obstacle() const;
  // The sanitizer's shared runtime that it is linked with, or nothing.
  std::string_view sanitizer() const;

 private:
  uint32_t mode_ = 0;
};

}  // namespace rankle::runtime
