// A libFuzzer target that gives each input to all the small parsers: of suppressions, programs, process maps and socket
// addresses.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "explorer/suppressions.h"
#include "os/address.h"
#include "runtime/base/maps.h"
#include "runtime/base/static_cuda.h"
#include "trace/schedule.h"

namespace rankle {
namespace {

void read_suppressions(std::string_view input) {
  static const int file = memfd_create("suppressions", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, input.data(), input.size(), 0) != std::ssize(input)) std::abort();
  try {
    for (const explorer::Suppression& one : explorer::load_suppressions("/proc/self/fd/" + std::to_string(file)))
      one.matches({.summary = std::string(input)});
  } catch (const trace::UsageError&) {
    // This is how bad input should end.
  }
}

void read_program(std::string_view input) {
  const runtime::ElfImage image(input);
  const runtime::StaticCuda copies(image);
  if (copies.has_nccl && image.header() == nullptr) std::abort();
  image.find_needed([](std::string_view name) { return name.starts_with("libtsan"); });
  for (const Elf64_Phdr& segment : image.segments()) {
    if (segment.p_type == PT_INTERP) return;
  }
}

void read_address(std::string_view input) {
  for (const int family : {AF_UNIX, AF_INET, AF_INET6}) {
    os::Name name;
    if (os::read_name(family, input.data(), std::min(input.size(), sizeof(sockaddr_storage)), name) != 0) continue;
    sockaddr_storage written{};
    socklen_t size = sizeof written;
    os::write_name(family, name, &written, &size);
    if (size > sizeof written || name.address.text().size() == 0) std::abort();
  }
}

}  // namespace
}  // namespace rankle

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  rankle::read_suppressions(input);
  rankle::read_program(input);
  rankle::read_address(input);
  if (rankle::runtime::Mapping(input).path.size() > size) std::abort();
  return 0;
}
