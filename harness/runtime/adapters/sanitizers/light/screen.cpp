// The process's race screen, and what else makes a schedule suspect.
#include <sys/mman.h>

#include "runtime/adapters/sanitizers/accesses.h"
#include "runtime/adapters/sanitizers/light/light.h"
#include "runtime/arch/patch.h"

namespace rankle::runtime::sanitizers::light {
namespace {

// In words. The sanitizer is quicker than the screen at more, even with a fork.
constexpr size_t kMostChecked = 300'000;

RaceScreen* the_screen;
size_t checked;
bool unheeded;
bool* unchecked_call = &unheeded;  // What such a call sets.

void note_company() { unchecked_call = screen().is_alone() ? &unheeded : &the_world().needs_judge(); }

}  // namespace

void start_screen() {
  const long memory =
      sys(SYS_mmap, 0, sizeof(RaceScreen), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory < 0) give_up();
  the_screen = reinterpret_cast<RaceScreen*>(memory);
  if (the_world().settings().ignore_races) screen().set_known_sites(has_raced);
}

RaceScreen& screen() { return *the_screen; }

void check(uintptr_t address, size_t size, uint8_t kind, uintptr_t site) {
  auto& world = the_world();
  if (world.state().searching) checked += (size + 7) / 8;
  if (checked > kMostChecked || world.current() >= RaceScreen::kMostThreads) give_up();
  screen().access(world.current(), address, size, kind, site);
  if (screen().suspects()) world.needs_judge() = true;
}

void note_spawn(ActorId child) {
  if (child >= RaceScreen::kMostThreads) give_up();
  screen().spawn(the_world().current(), child);
  note_company();
}

void note_join(ActorId ended) {
  screen().join(the_world().current(), ended);
  note_company();
}

uintptr_t unchecked(uintptr_t function, uintptr_t near) {
  const uintptr_t room = room_near(near);
  return room != 0 && Code(room).set_flag(&unchecked_call).jump(function).install() ? room : 0;
}

void give_up() { lose_control("this needs ThreadSanitizer itself"); }

}  // namespace rankle::runtime::sanitizers::light
