// Shows the host's loads and stores to gpu/host_access.h, through the runtime's page guard.
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <unwind.h>

#include <algorithm>

#include "gpu/host_access.h"
#include "runtime/core/page_guard.h"
#include "runtime/entry/cuda/entry.h"

namespace rankle::cuda {
namespace {

// libc's scanning functions load whole vectors, beyond the bytes that they were asked about.
struct Scanners {
  // By name in libc itself, since a sanitizer takes their places.
  Scanners() {
    void* libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    for (const char* name :
         {"memchr", "memcmp", "memrchr", "rawmemchr", "stpcpy", "stpncpy", "strcat", "strchr", "strchrnul", "strcmp",
          "strcpy", "strlen", "strncmp", "strncpy", "strnlen", "strrchr", "strstr"}) {
      if (void* start = dlsym(libc, name)) starts.push_back(start);
    }
  }

  std::vector<void*> starts;
};

bool loads_too_much(uint64_t site) {
  const std::vector<void*>& starts = lasting<Scanners>().starts;
  return std::count(starts.begin(), starts.end(), _Unwind_FindEnclosingFunction(bytes_at(site + 1))) > 0;
}

bool is_checked() { return runtime::controlled() && process().owner == platform::process_id(); }

void check(const runtime::MemoryUse& use, uint64_t site) {
  constexpr uint64_t kVectorBytes = 16;
  if (!is_checked()) return;
  const Unsanitized unsanitized;
  const uint64_t size = !use.writes && use.size >= kVectorBytes && loads_too_much(site) ? 1 : use.size;
  access_from_host({use.address, use.address + size}, use.writes ? Use::kWrite : Use::kRead, site);
}

bool let_go(uintptr_t address) {
  const Unsanitized unsanitized;
  if (is_checked()) return try_to_open(address);
  platform::protect(address / kPageBytes * kPageBytes, kPageBytes, Rights::kAll);
  return true;
}

void lend(uintptr_t address, uint64_t size) {
  const Unsanitized unsanitized;
  lend_pages({address, address + size});
}

void take_back(uintptr_t address, uint64_t size) {
  const Unsanitized unsanitized;
  take_back_pages({address, address + size});
}

constexpr runtime::PageGuard kGuard{is_guarded, check, let_go, lend, take_back};

}  // namespace
}  // namespace rankle::cuda

void rankle::gpu::platform::protect(uint64_t address, uint64_t bytes, Rights rights) {
  constexpr int kProtections[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
  runtime::set_page_guard(&cuda::kGuard);
  if (runtime::protect_pages(address, bytes, kProtections[static_cast<int>(rights)])) return;
  lose_control(
      "rankle cannot change the rights of pinned or managed memory: it was unmapped while it was registered, or "
      "vm.max_map_count is too low");
}
