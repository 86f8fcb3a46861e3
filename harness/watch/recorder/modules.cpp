#include "watch/recorder/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "runtime/base/elf.h"
#include "watch/recorder/recorder.h"
#include "watch/recorder/static_copies.h"

namespace rankle::watch {
namespace {

uint16_t module_by_page[4096];

bool holds(ModuleRecord& module, uint64_t address) { return address < load(module.end) && address >= module.start; }

struct Search {
  uint64_t address = 0;  // Find the module that holds this,
  int position = -1;     // or the one at this position in the loader's list.
  ModuleRecord found{};
  char path[PATH_MAX] = {};
};

bool search_modules(Search& search) {
  const auto visit = [](dl_phdr_info* info, size_t /*size*/, void* data) {
    auto& wanted = *static_cast<Search*>(data);
    const auto range = runtime::Module(info->dlpi_name, info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}).range();
    ModuleRecord module{range.begin, range.end, info->dlpi_addr};
    if (!holds(module, wanted.address) && wanted.position-- != 0) return 0;
    wanted.found = module;
    std::strncpy(wanted.path, info->dlpi_name, sizeof wanted.path - 1);
    return 1;
  };
  return dl_iterate_phdr(visit, &search) != 0;
}

[[gnu::noinline]] uint32_t add_module(Ring& ring, uint64_t address) {
  Search search{address};
  if (load(ring.header.modules) == kMaxModules || !search_modules(search)) return kMaxModules;
  if (search.path[0] == '\0' && readlink("/proc/self/exe", search.path, sizeof search.path - 1) < 0)
    search.path[0] = '?';
  const uint32_t size = std::strlen(search.path) + 1;
  const uint32_t path = reserve(ring.header.path_bytes, size, sizeof ring.paths);
  if (path != sizeof ring.paths) std::memcpy(ring.paths + path, search.path, size);
  const uint32_t index = reserve(ring.header.modules, 1, kMaxModules);
  if (index == kMaxModules) return index;
  ring.modules[index] = {search.found.start, 0, search.found.bias, path};
  store(ring.modules[index].end, search.found.end);
  return index;
}

const char* path_of(const void* address) {
  Dl_info info{};
  return address && dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

// Looks in a library and its dependencies, which is where Python's extensions have CUDA.
void* find_through(const Search& library, const char* name) {
  void* handle = library.path[0] == '\0' ? nullptr : dlopen(library.path, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return nullptr;
  void* function = dlsym(handle, name);
  dlclose(handle);
  return std::strcmp(path_of(function), path_of(module_by_page)) == 0 ? nullptr : function;
}

[[gnu::noinline]] void* resolve(const char* name, uint64_t caller) {
  if (void* function = find_in_place_of_static(name, caller)) return function;
  void* function = dlsym(RTLD_NEXT, name);
  Search search{caller};
  void* own = search_modules(search) ? find_through(search, name) : nullptr;
  // The runtime's symbols have versions, so the loader would have bound the caller to its own.
  if (own && (!function || std::strstr(path_of(function), "libcudart"))) function = own;
  // After a tail call, the caller is not the library that names the function.
  for (int position = 0; !function && search_modules(search = {0, position}); ++position) {
    function = find_through(search, name);
  }
  // The address is kept, so its library must stay.
  if (function) dlopen(path_of(function), RTLD_LAZY | RTLD_NOLOAD);
  dlerror();
  return function;
}

}  // namespace

uint32_t note_module(Ring& ring, uint64_t address) {
  uint16_t& recent = module_by_page[address / 4096 % std::size(module_by_page)];
  if (const uint32_t index = load(recent); holds(ring.modules[index], address)) return index;
  uint32_t index = 0;
  const uint32_t count = load(ring.header.modules);
  while (index < count && !holds(ring.modules[index], address)) ++index;
  if (index == count) index = add_module(ring, address);
  if (index != kMaxModules) store(recent, index);
  return index;
}

void* RealFunction::find(const char* name, Ring* ring, uint64_t caller) {
  void*& function = by_module[ring ? note_module(*ring, caller) : kMaxModules];
  if (!load(function)) store(function, resolve(name, caller));
  return load(function);
}

}  // namespace rankle::watch
