// Joining a sanitizer that is in the program.
//
// The program calls the sanitizer, the sanitizer calls rankle, and rankle calls nothing that the sanitizer intercepts.
// So ThreadSanitizer sees the program's synchronisation, and none of the hand-overs between actors.

#include <link.h>

#include <cerrno>

#include "runtime/adapters/sanitizers/accesses.h"
#include "runtime/adapters/sanitizers/races.h"
#include "runtime/base/elf_file.h"
#include "runtime/core/hooks.h"

extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __tsan_init();
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_set_report_path(const char*);
}

namespace rankle::runtime::sanitizers {
namespace {

const link_map* module_of(void (*function)()) {
  dl_find_object found;
  return _dl_find_object(reinterpret_cast<void*>(function), &found) == 0 ? found.dlfo_link_map : nullptr;
}

bool comes_before_runtime(const link_map* module) {
  const link_map* ours = module_of(attach);
  while (module != nullptr && module != ours) module = module->l_next;
  return module != nullptr;
}

}  // namespace

bool present() { return __sanitizer_set_report_path != nullptr; }

bool has_thread_sanitizer() { return __tsan_init != nullptr; }

bool is_program_memory(uintptr_t address) {
  // Where tsan_platform.h has put the heap, in one version or another.
  if (address >= 0x7200'0000'0000 && address < 0x7c00'0000'0000) return true;
  dl_find_object found;
  return _dl_find_object(reinterpret_cast<void*>(address), &found) == 0 &&
         found.dlfo_link_map != module_of(__tsan_init);
}

Answer on_own_call(Syscall& call) {
  if (!has_thread_sanitizer() || (call.number != SYS_open && call.number != SYS_openat)) return std::nullopt;
  // A file in TMPDIR that saves shadow memory for constants. The sanitizer does without it.
  const char* path = call.pointer<const char>(call.number == SYS_open ? 0 : 1);
  const bool is_shadow = path != nullptr && std::string_view(path).find("/tsan.rodata.") != std::string_view::npos;
  return is_shadow ? Answer(-EACCES) : std::nullopt;
}

void attach() {
  if (!has_thread_sanitizer()) return;
  const link_map* module = module_of(__tsan_init);
  if (!comes_before_runtime(module)) {
    refuse("only a library of the program is linked with ThreadSanitizer; link the program with -fsanitize=thread too");
  }
  load_racy_sites();
  const ElfFile file(module->l_name[0] == '\0' ? "/proc/self/exe" : module->l_name);
  file.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
    const uintptr_t function = module->l_addr + symbol.st_value;
    offer_for_reports(name, function);
    const std::optional<Detour> detour = detour_for(name);
    if (detour && !add_detour(function, *detour)) {
      refuse(Text("rankle cannot patch ", name, " in this build of ThreadSanitizer; try the other compiler's"));
    }
  });
  if (!take_over_reports()) {
    refuse("ThreadSanitizer's symbols have been stripped from the program; test it without strip or -s");
  }
}

}  // namespace rankle::runtime::sanitizers
