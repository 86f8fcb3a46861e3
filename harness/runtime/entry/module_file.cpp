#include "runtime/entry/module_file.h"

#include "runtime/files/route.h"

namespace rankle::runtime {

ElfFile file_of(const Module& module) {
  return ElfFile(module.name().empty() ? module.file() : private_files::real_path(module.file()));
}

}  // namespace rankle::runtime
