#include "runtime/core/plain_code.h"

#include <link.h>

#include <utility>

#include "runtime/core/hooks.h"
#include "runtime/core/points.h"

namespace rankle::runtime {

void note_plain_code() {
  auto& world = the_world();
  if (sanitizers::has_thread_sanitizer() || !world.state().searching || world.actors().size() == 1) return;
  if (!world.is_proving()) {
    static bool declared;
    if (std::exchange(declared, true)) return;
    note_unsearched(points::is_active
                        ? "Only instructions that raced in a sample of the schedules were scheduling points, and no "
                          "load read a stale value. A build with -fsanitize=thread checks every schedule."
                        : "Atomics and plain accesses in native code were no scheduling points. Build with "
                          "-fsanitize=thread for those.",
                    Risk::kCouldHideBug);
    return;
  }
  note_unsearched("Plain accesses, and atomics within the system's libraries, were taken to be free of races.",
                  Risk::kHarmless);
  static char path[4096];
  const std::string_view program(path, std::max(0L, traceless_sys(SYS_readlink, "/proc/self/exe", path, sizeof path)));
  for (const link_map* module = _r_debug.r_map; module != nullptr; module = module->l_next) {
    world.journal().note_plain_module(module == _r_debug.r_map ? program : module->l_name);
  }
}

}  // namespace rankle::runtime
