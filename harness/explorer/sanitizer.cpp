#include "explorer/sanitizer.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <charconv>

#include "explorer/explain.h"
#include "protocol/sanitizer_names.h"

namespace rankle::explorer {

void set_sanitizer_options(Environment& environment) {
  // LeakSanitizer stops the world with ptrace, which threads in user space cannot take. Lock-order reports are guesses,
  // where the search finds real deadlocks. Each pair of racing places is wanted, since each is a scheduling point.
  const std::pair<const char*, const char*> options[] = {
      {"TSAN_OPTIONS", "atexit_sleep_ms=0:detect_deadlocks=0:report_thread_leaks=0:suppress_equal_addresses=0"},
      {"ASAN_OPTIONS", "detect_leaks=0"},
      {"LSAN_OPTIONS", "detect_leaks=0"},
      {"UBSAN_OPTIONS", "halt_on_error=1"}};
  for (const auto& [name, ours] : options) {
    std::string& value = environment[name];
    value = fmt::format("{}{}{}:external_symbolizer_path=''", value, value.empty() ? "" : ":", ours);
  }
}

SymbolService::SymbolService(const std::string& socket_prefix)
    : listener_(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name = socket_prefix + std::string(protocol::kSymbolService);
  const size_t length = offsetof(sockaddr_un, sun_path) + 1 + name.copy(address.sun_path + 1, name.size());
  if (bind(fd(), reinterpret_cast<sockaddr*>(&address), length) != 0 || listen(fd(), SOMAXCONN) != 0) listener_ = Fd();
}

void SymbolService::answer_one() {
  const Fd client(accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC));
  // Any user can reach an abstract address.
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || getsid(peer.pid) != getpid()) return;
  char request[8192];
  ssize_t got = 0;
  while ((got = read(client.get(), request, sizeof request)) < 0 && errno == EINTR) {
  }
  if (got <= 0) return;
  const std::string text = answer({request, static_cast<size_t>(got)});
  send(client.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

// In the form of llvm-symbolizer's output.
std::string SymbolService::answer(std::string_view request) {
  uint64_t offset = 0;
  std::from_chars(request.begin() + 1, request.end(), offset);
  const std::string module(request.substr(request.find(' ') + 1));
  const auto or_unknown = [](const std::string& name) { return name.empty() ? "??" : name; };
  if (request.front() == protocol::kDataRequest) {
    return fmt::format("{}\n{} 0\n\n", or_unknown(symbolizer_.variable(module, offset)), offset);
  }
  std::string text;
  for (const trace::Frame& frame : symbolizer_.resolve(module, offset)) {
    text += fmt::format("{}\n{}:{}:0\n", or_unknown(frame.function), or_unknown(frame.file), frame.line);
  }
  return text + "\n";
}

std::string summarize_race(const trace::Finding& finding) {
  const auto describe = [&](const trace::Evidence& access) {
    const std::string actor = access.actor == trace::kNone ? "a thread" : finding.actors[access.actor].name;
    return fmt::format("{} {}{}", actor, access.label, place_of(finding, access.stack));
  };
  // The two accesses come last, but for where the memory was made.
  auto later = finding.evidence.rbegin();
  if (later != finding.evidence.rend() && later->label == protocol::kOriginLabel) ++later;
  if (finding.evidence.rend() - later < 2) return "ThreadSanitizer reported a race";
  return fmt::format("{} and {}, in no order", describe(later[1]), describe(later[0]));
}

}  // namespace rankle::explorer
