// Joining a sanitizer that is in the program.
//
// The program calls the sanitizer, the sanitizer calls rankle, and rankle calls nothing that the sanitizer intercepts.
// So ThreadSanitizer sees the program's synchronisation, and none of the hand-overs between actors.

#include <cerrno>

#include "runtime/adapters/sanitizers/accesses.h"
#include "runtime/adapters/sanitizers/light/light.h"
#include "runtime/adapters/sanitizers/openmp.h"
#include "runtime/adapters/sanitizers/races.h"
#include "runtime/base/elf_file.h"
#include "runtime/core/hooks.h"

extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __tsan_init();
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_set_report_path(const char*);
}

namespace rankle::runtime::sanitizers {
namespace {

bool comes_before_runtime(const Module& module) {
  bool seen = false;
  bool before = false;
  Module::for_each([&](const Module& next) {
    if (next == Module::at(attach)) before = seen;
    seen |= next == module;
  });
  return before;
}

}  // namespace

void (*on_resume)();

bool present() { return __sanitizer_set_report_path != nullptr; }

bool has_thread_sanitizer() { return __tsan_init != nullptr; }

bool is_running() { return present() && !the_world().settings().light; }

AddressRange programs_part(AddressRange mapping) {
  // Where tsan_platform.h has put the heap, in one version or another.
  if (mapping.begin >= 0x7200'0000'0000 && mapping.begin < 0x7c00'0000'0000) return mapping;
  const Module module = Module::at(mapping.begin);
  if (!module || module == Module::at(__tsan_init)) return {};
  // Linux merges a library's zeroed data with whatever the sanitizer has mapped just above it.
  return {mapping.begin, std::min(mapping.end, round_up_to_page(module.range().end))};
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
  const Module module = Module::at(__tsan_init);
  if (!comes_before_runtime(module)) {
    refuse("only a library of the program is linked with ThreadSanitizer; link the program with -fsanitize=thread too");
  }
  load_racy_sites();
  if (the_world().settings().light) return light::attach(module);
  shared().station.has_thread_sanitizer = true;
  const ElfFile file(module.file());
  file.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
    const uintptr_t function = module.bias() + symbol.st_value;
    offer_for_reports(name, function);
    openmp::offer(name, {function, function + symbol.st_size});
    const std::optional<Detour> detour = detour_for(name);
    if (detour && !add_detour(function, *detour)) {
      refuse(Text("rankle cannot patch ", name, " in this build of ThreadSanitizer; try the other compiler's"));
    }
  });
  if (!take_over_reports()) {
    refuse("ThreadSanitizer's symbols have been stripped from the program; test it without strip or -s");
  }
  openmp::attach();
}

}  // namespace rankle::runtime::sanitizers
