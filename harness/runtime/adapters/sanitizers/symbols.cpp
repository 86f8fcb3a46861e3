// The sanitizers' internal symboliser, which they prefer to starting llvm-symbolizer. Suppressions need its names. The
// keeper does the work, so that it costs no steps and is paid once for all schedules.
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>

#include "protocol/sanitizer_names.h"
#include "runtime/adapters/sanitizers/races.h"
#include "runtime/base/real.h"
#include "runtime/base/syscall.h"
#include "runtime/core/hooks.h"
#include "runtime/core/steps.h"

namespace rankle::runtime::sanitizers {
namespace {

bool ask_keeper(char kind, std::string_view module, uint64_t offset, char* answer, int size) {
  if (!local.controlled) return false;
  sockaddr_un address{.sun_family = AF_UNIX};
  const Text<sizeof address.sun_path> name(the_world().settings().socket_prefix, protocol::kSymbolService);
  const size_t length = offsetof(sockaddr_un, sun_path) + 1 + name.view().copy(address.sun_path + 1, name.size());
  const Text<4200> request(std::string_view(&kind, 1), offset, " ", module);
  const long fd = sys(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  long got = -1;
  if (sys(SYS_connect, fd, &address, length) == 0 && sys(SYS_write, fd, request.c_str(), request.size()) > 0) {
    while ((got = sys(SYS_read, fd, answer, size - 1)) == -EINTR) {
    }
  }
  sys(SYS_close, fd);
  answer[std::max(got, 0L)] = '\0';
  return got > 0;
}

}  // namespace

std::string_view variable_at(uintptr_t address, char* buffer, int size) {
  const world::RawFrame place = to_raw_frame(address);
  if (place.file == 0 ||
      !ask_keeper(protocol::kDataRequest, the_world().journal().text(place.file), place.place, buffer, size)) {
    return {};
  }
  const std::string_view answer = buffer;
  return answer.starts_with("??") ? std::string_view() : answer.substr(0, answer.find('\n'));
}

RANKLE_ENTRY bool __sanitizer_symbolize_code(const char* module, uint64_t offset, char* answer, int size) {
  return ask_keeper(protocol::kCodeRequest, module, offset, answer, size);
}

RANKLE_ENTRY bool __sanitizer_symbolize_data(const char* module, uint64_t offset, char* answer, int size) {
  return ask_keeper(protocol::kDataRequest, module, offset, answer, size);
}

}  // namespace rankle::runtime::sanitizers
