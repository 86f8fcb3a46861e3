#include "runtime/core/places.h"

#include <gnu/libc-version.h>

#include <cstdlib>

#include "runtime/base/static.h"
#include "runtime/base/words.h"
#include "runtime/core/api.h"

namespace rankle::runtime {
namespace {

constexpr uint32_t kMostPlaces = 1 << 15;

Static<trace::FixedVector<Place, kMostPlaces>> places;
uint16_t place_numbers[2 * kMostPlaces];  // From 1, by a hash of the address.

uint16_t& number_of(uintptr_t address) {
  for (uint64_t slot = trace::mix(1, address);; ++slot) {
    uint16_t& number = place_numbers[slot % std::size(place_numbers)];
    if (number == 0 || (*places)[number - 1].instruction.address == address) return number;
  }
}

}  // namespace

uint64_t site_name(const Module& module, uintptr_t address) {
  return trace::hash_text(module.name()) << 40 | (address - module.bias());
}

uint64_t site_name(uintptr_t address) {
  const Module module = Module::at(address);
  return module ? site_name(module, address) : address;
}

bool is_rankles(const Module& module) {
  if (!module || module.name().empty()) return false;
  // The stand-ins for cuBLAS and NVML are loaded on demand, from a folder below the runtime's.
  const Module runtime = Module::at(place_numbers);
  const std::string_view path = runtime.path();
  return std::string_view(module.path()).starts_with(path.substr(0, path.size() - runtime.name().size()));
}

bool is_programs(const Module& module) {
  if (module.name().empty()) return true;
  // NVIDIA's closed libraries are not decoded.
  for (const char* start :
       {"libnv", "libnccl", "libcud", "libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse", "libcupti"}) {
    if (module.name().starts_with(start)) return false;
  }
  // MPI's adapter gives it scheduling points of its own.
  for (const char* start : {"libmpi", "libopen-", "libpmix", "libucp", "libucs", "libuct", "libucm", "mca_"}) {
    if (module.name().starts_with(start)) return false;
  }
  // With switches at its atomics, LLVM's OpenMP fails an assertion of its own as it shuts down. Its locks then go
  // unseen, so the accesses under them become the points.
  if (module.name().starts_with("libomp") || module.name().starts_with("libiomp")) return false;
  // rankle's libraries call the allocator and the unwinder where they cannot take a step.
  return !is_rankles(module) && module != Module::at(gnu_get_libc_version) && module != Module::at(malloc) &&
         module != Module::at(_r_debug.r_ldbase) && !is_listed(module.name(), "linux-vdso.so.1,libgcc_s.so.1");
}

Place* find_place(uintptr_t address) {
  const uint16_t number = number_of(address);
  return number == 0 ? nullptr : &(*places)[number - 1];
}

Place* add_place(const Instruction& instruction, uint64_t site) {
  if (places->full()) return nullptr;
  Place& place = places->push_back({instruction, site});
  number_of(instruction.address) = places->size();
  return &place;
}

const Place* place_of_stub(uintptr_t address) {
  const Place* found = std::ranges::find(*places, address, &Place::stub);
  return found == places->end() || address == 0 ? nullptr : found;
}

}  // namespace rankle::runtime
