#include "runtime/adapters/tools/command.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "runtime/base/words.h"
#include "runtime/core/hooks.h"
#include "runtime/files/route.h"

namespace rankle::runtime::tools {
namespace {

constexpr std::string_view kBuildSystems = "ninja,ninja-build,make,gmake,cmake";
constexpr std::string_view kCompilers =
    "cc,c++,cpp,gcc,g++,gfortran,clang,clang++,nvcc,ptxas,nvlink,fatbinary,cuobjdump,nvdisasm,"
    "as,ar,ranlib,ld,ld.bfd,ld.gold,ld.lld,ld.mold,ccache";
constexpr std::string_view kCompilerParts =
    "cc1,cc1plus,f951,collect2,lto1,lto-wrapper,cicc,cudafe++,lld,mold,sccache,strip,objcopy,nm,pkg-config";
constexpr std::string_view kTestRunners = "python,pytest,ctest,perl,mpirun,mpiexec,torchrun";  // How their names start.
constexpr std::string_view kQueries = "--version,-v,-V,--help,-dumpversion,-dumpfullversion,-dumpmachine";

std::string_view after_last(char separator, std::string_view text) {
  text.remove_prefix(text.rfind(separator) + 1);
  return text;
}

// "x86_64-linux-gnu-g++-12" is "g++".
std::string_view plain_name(std::string_view name) {
  const std::string_view version = after_last('-', name);
  const auto in_version = [](char c) { return c == '.' || (c >= '0' && c <= '9'); };
  if (version.size() < name.size() && std::all_of(version.begin(), version.end(), in_version)) {
    name.remove_suffix(version.size() + 1);
  }
  const bool has_target = contains(name, "-linux-") || contains(name, "-none-") || contains(name, "-elf-");
  return has_target ? after_last('-', name) : name;
}

std::span<char* const> arguments(char* const* argv) {
  if (argv == nullptr || argv[0] == nullptr) return {};
  size_t count = 0;
  while (argv[count + 1] != nullptr) ++count;
  return {argv + 1, count};
}

}  // namespace

std::string_view Command::name() const { return after_last('/', path); }

bool Command::compares_times() const { return !is_listed(plain_name(name()), kCompilers); }

bool Command::is_query() const {
  const auto words = arguments(argv);
  return !words.empty() && !(compares_times() && is_listed(words[0], "-v")) &&
         std::all_of(words.begin(), words.end(), [](const char* word) { return is_listed(word, kQueries); });
}

bool Command::reads_input() const {
  const auto words = arguments(argv);
  return (plain_name(name()) == "as" && !is_query()) || std::any_of(words.begin(), words.end(), [](const char* word) {
           return is_listed(word, "-,-f-,/dev/stdin,/dev/fd/0");
         });
}

bool Command::names_descriptor(int fd) const {
  const auto words = arguments(argv);
  const Text<32> ending("/fd/", fd);
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) { return word.ends_with(ending.view()); });
}

bool Command::names_descriptors() const {
  const auto words = arguments(argv);
  return std::any_of(words.begin(), words.end(),
                     [](const char* word) { return contains(word, "/dev/fd/") || contains(word, "/proc/self/fd/"); });
}

bool is_named_by_user(std::string_view path) {
  const std::string_view named = the_world().settings().tools;
  return is_listed(after_last('/', path), named) || is_listed(path, named);
}

bool belongs_to_build(std::string_view path) {
  const std::string_view plain = plain_name(after_last('/', path));
  if (is_listed(plain, kBuildSystems) || is_listed(plain, kCompilers) || is_listed(plain, kCompilerParts)) return true;
  for (std::string_view runners = kTestRunners; !runners.empty();) {
    if (plain.starts_with(take_item(runners, ','))) return false;
  }
  return path.starts_with("/bin/") || path.starts_with("/usr/bin/") || path.starts_with("/usr/lib/");
}

bool is_build_tool(const char* path, char* const* /*argv*/) {
  const std::string_view plain = plain_name(after_last('/', path));
  const bool is_build_system = is_listed(plain, kBuildSystems) && !the_world().settings().control_builds;
  if (!is_build_system && !is_listed(plain, kCompilers) && !is_named_by_user(path)) return false;
  // execvp() tries each folder of PATH in turn.
  struct stat status {};
  const char* real = private_files::real_path(path);
  return sys(SYS_stat, real, &status) == 0 && S_ISREG(status.st_mode) && sys(SYS_access, real, X_OK) == 0;
}

}  // namespace rankle::runtime::tools
