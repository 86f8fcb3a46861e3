#include "explorer/adapter.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <sstream>

#include "explorer/explorer.h"
#include "explorer/system.h"
#include "trace/files.h"

namespace rankle::explorer {
namespace {

namespace fs = std::filesystem;

fs::path sources() { return fs::path(library_folder()) / "pytorch"; }

// Not below HOME, which tests often make anew for each run. Others must not be able to put code there.
fs::path cache_folder(const std::string& fallback) {
  const char* chosen = getenv("RANKLE_CACHE");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  fs::path folder = fs::absolute(is_chosen ? chosen : fmt::format("/var/tmp/rankle-{}", geteuid()));
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), 0700);
  struct stat info {};
  const bool is_private = lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
                          (info.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return (is_chosen || is_private) && access(folder.c_str(), W_OK | X_OK) == 0 ? folder : fs::path(fallback);
}

// Equal installations share an adapter, wherever they are.
uint64_t fingerprint(const fs::path& libraries, const std::string& c10) {
  uint64_t hash = trace::mix(std::hash<std::string>()(c10), fs::file_size(libraries / "libtorch_cuda.so"));
  for (const fs::path& source : std::set<fs::path>(fs::directory_iterator(sources()), {})) {
    hash = trace::mix(hash, trace::hash_text(trace::read_file(source)));
  }
  return hash;
}

std::string first_error(const std::string& log) {
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (const size_t at = line.find("error: "); at != line.npos) return line.substr(at + 7, 300);
  }
  return log.substr(0, std::min<size_t>(log.find('\n'), 300));
}

Adapter build(const fs::path& library, const std::string& fallback, const std::function<bool()>& must_stop) {
  const fs::path libraries = fs::canonical(library).parent_path();
  const fs::path headers = libraries.parent_path() / "include";
  const std::string c10 = trace::read_file(libraries / "libc10.so");
  const fs::path adapter =
      cache_folder(fallback) / fmt::format("librankle_pytorch-{:016x}.so", fingerprint(libraries, c10));
  if (fs::exists(adapter)) return {adapter};

  fmt::print(stderr,
             "rankle: compiling the adapter for the PyTorch in {}. This happens once, and takes under a minute.\n",
             libraries.parent_path().string());
  const std::string draft = fmt::format("{}.{}.part", adapter.string(), getpid());
  const std::string log = fallback + "/adapter.log";
  // Wheels before 2.7 use libstdc++'s old std::string, which is "Ss" in the names of their functions.
  const bool has_new_strings = c10.find("torchInternalAssertFailEPKcS2_jS2_RKSs") == c10.npos;
  const int status = run_command({"c++",
                                  "-std=c++20",
                                  "-Og",
                                  "-shared",
                                  "-fPIC",
                                  "-fvisibility=hidden",
                                  "-fno-access-control",
                                  "-w",
                                  "-Wfatal-errors",
                                  "-DNDEBUG",
                                  fmt::format("-D_GLIBCXX_USE_CXX11_ABI={:d}", has_new_strings),
                                  "-isystem",
                                  headers,
                                  "-isystem",
                                  headers / "torch/csrc/api/include",
                                  sources() / "adapter.cpp",
                                  "-o",
                                  draft,
                                  "-L",
                                  libraries,
                                  "-ltorch_cuda",
                                  "-ltorch_cpu",
                                  "-lc10"},
                                 log, must_stop);
  if (status == 0) {
    fs::rename(draft, adapter);
    return {adapter};
  }
  unlink(draft.c_str());
  if (status == kCommandNotFound) {
    return {.error = "there is no c++ on PATH to compile rankle's adapter; install g++ 11 or later"};
  }
  const std::string error = first_error(trace::read_file(log));
  if (const size_t quote = error.find("\"PyTorch"); quote != error.npos) {
    return {.error = error.substr(quote + 1, error.rfind('"') - quote - 1)};
  }
  return {.error = fmt::format("c++ cannot compile rankle's adapter for this PyTorch ({}); try g++ 11 or later, or a "
                               "newer rankle",
                               error)};
}

}  // namespace

Adapter build_pytorch_adapter(const std::string& library, const std::string& fallback,
                              const std::function<bool()>& must_stop) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, Adapter> known;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find({library, fallback}); found != known.end()) return found->second;
  Adapter adapter;
  try {
    adapter = build(library, fallback, must_stop);
  } catch (const std::exception& error) {
    adapter.error = fmt::format("rankle cannot build its adapter ({})", error.what());
  }
  return must_stop() ? adapter : known[{library, fallback}] = adapter;
}

}  // namespace rankle::explorer
