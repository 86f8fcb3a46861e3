#include "explorer/program.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <sstream>

#include "explorer/explorer.h"
#include "explorer/sanitizer.h"
#include "explorer/system.h"
#include "protocol/sanitizer_names.h"
#include "protocol/station.h"
#include "trace/files.h"

namespace rankle::explorer {
namespace {

namespace fs = std::filesystem;
using trace::UsageError;

bool is_runnable(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

std::string locate(const std::string& name, const fs::path& directory, const std::string& search_path) {
  if (name.find('/') != std::string::npos) {
    const fs::path path = directory / name;
    if (is_runnable(path)) return path;
    std::error_code error;
    throw UsageError(fmt::format("cannot run {}: {}", name,
                                 fs::exists(path, error) ? "it is not an executable file" : "no such file"));
  }
  std::istringstream folders(search_path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (const fs::path path = directory / folder / name; is_runnable(path)) return path;
  }
  const std::string hint = is_runnable(directory / name) ? fmt::format("; did you mean ./{}?", name) : "";
  throw UsageError(fmt::format("cannot run {}: no such program on PATH{}", name, hint));
}

// Checks that the loader will load the runtime into the program, and returns the libraries that it needs.
std::vector<std::string> inspect(const std::string& path, int depth = 0) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info {};
  if (file.get() < 0 || fstat(file.get(), &info) != 0) fail_to("read " + path);
  char start[256] = {};
  if (pread(file.get(), start, sizeof start - 1, 0) > 2 && start[0] == '#' && start[1] == '!' && depth < 4) {
    std::string interpreter;
    std::istringstream(start + 2) >> interpreter;
    return inspect(interpreter, depth + 1);
  }
  if ((info.st_mode & (S_ISUID | S_ISGID)) != 0) {
    throw UsageError(
        fmt::format("{} is set-uid or set-gid, so rankle cannot be loaded into it; test a plain copy", path));
  }
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  GElf_Ehdr header{};
  if (gelf_getehdr(elf.get(), &header) == nullptr || header.e_machine != EM_X86_64 ||
      header.e_ident[EI_CLASS] != ELFCLASS64) {
    throw UsageError(fmt::format("{} is neither an x86-64 program nor a script that starts with #!", path));
  }
  bool dynamic = false;
  for (int i = 0; i < header.e_phnum; ++i) {
    GElf_Phdr segment{};
    dynamic |= gelf_getphdr(elf.get(), i, &segment) != nullptr && segment.p_type == PT_INTERP;
  }
  if (!dynamic) {
    throw UsageError(
        fmt::format("{} is statically linked, so rankle cannot be loaded into it; link it without -static", path));
  }

  std::vector<std::string> needed;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr about{};
    if (gelf_getshdr(section, &about) == nullptr || about.sh_type != SHT_DYNAMIC) continue;
    GElf_Dyn entry{};
    for (int i = 0; gelf_getdyn(elf_getdata(section, nullptr), i, &entry) != nullptr; ++i) {
      const char* name = entry.d_tag == DT_NEEDED ? elf_strptr(elf.get(), about.sh_link, entry.d_un.d_val) : nullptr;
      if (name != nullptr) needed.emplace_back(name);
    }
  }
  return needed;
}

std::string join_paths(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ":" + second;
}

std::string preload_for(const trace::RunOptions& options) {
  const fs::path folder = library_folder();
  std::string preload = folder / "librankle_runtime.so";
  if (!fs::exists(preload)) throw UsageError(fmt::format("{} is missing; build or install rankle again", preload));
  if (options.gpus == 0) return preload;
  if (!fs::exists(folder / "gpu" / "preload.txt")) {
    throw UsageError("--gpus needs the virtual GPUs, and this rankle was built without the CUDA toolkit");
  }
  std::istringstream names(trace::read_file(folder / "gpu" / "preload.txt"));
  for (std::string name; names >> name;) preload = join_paths(preload, folder / "gpu" / name);
  return preload;
}

void set(Environment& environment, std::string_view entry) {
  const size_t equals = entry.find('=');
  if (equals != std::string_view::npos) environment[std::string(entry.substr(0, equals))] = entry.substr(equals + 1);
}

}  // namespace

Program prepare_program(const trace::Command& command, const trace::RunOptions& options,
                        const std::vector<std::string>& extra) {
  if (command.argv.empty()) throw UsageError("name the program after --");
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max <= protocol::kSharedFd) {
    throw UsageError(fmt::format("the hard limit on open files is {}, and rankle needs {}; raise `ulimit -Hn`",
                                 files.rlim_max, protocol::kSharedFd + 1));
  }
  Program program{.command = command};
  program.command.directory = command.directory.empty() ? fs::current_path() : fs::absolute(command.directory);
  if (access(program.command.directory.c_str(), X_OK) != 0) fail_to("enter " + program.command.directory);
  Environment& environment = program.environment;
  for (char** entry = environ; *entry != nullptr; ++entry) set(environment, *entry);
  for (const std::string& entry : extra) set(environment, entry);
  const bool has_path = environment.contains("PATH");
  program.path = locate(command.argv[0], program.command.directory, has_path ? environment["PATH"] : "/usr/bin:/bin");

  // A sanitizer comes before the runtime, as it does when it is linked in: it then sees the program's calls.
  std::string sanitizers;
  std::string others;
  for (const std::string& library : inspect(program.path)) {
    if (protocol::is_sanitizer_library(library)) sanitizers = join_paths(sanitizers, library);
  }
  std::replace(environment["LD_PRELOAD"].begin(), environment["LD_PRELOAD"].end(), ':', ' ');
  std::istringstream preloads(environment["LD_PRELOAD"]);
  for (std::string library; preloads >> library;) {
    std::string& list = protocol::is_sanitizer_library(library) ? sanitizers : others;
    list = join_paths(list, library);
  }
  set_sanitizer_options(environment);
  program.preload = preload_for(options);
  environment["LD_PRELOAD"] = join_paths(join_paths(sanitizers, program.preload), others);
  environment["GLIBC_TUNABLES"] = join_paths(environment["GLIBC_TUNABLES"], std::string(protocol::kTunables));
  if (options.gpus > 0) {
    environment["LD_LIBRARY_PATH"] = join_paths(library_folder() + "/gpu", environment["LD_LIBRARY_PATH"]);
    environment["TRITON_LIBCUDA_PATH"] = library_folder() + "/gpu";  // Or Triton asks ldconfig for the real driver.
  }

  environment["WORLD_SIZE"] = environment["LOCAL_WORLD_SIZE"] = std::to_string(options.ranks);
  environment["MASTER_ADDR"] = "127.0.0.1";
  environment["MASTER_PORT"] = "29500";
  if (options.ranks > 1) environment.try_emplace("OMP_NUM_THREADS", "1");  // As torchrun does.
  // LLVM's OpenMP runtime would move itself to each processor to learn the topology, and stop when they all look alike.
  // KMP_AFFINITY=disabled would avoid that too, but makes it abort in a forked child.
  environment["KMP_TOPOLOGY_METHOD"] = "flat";
  environment.try_emplace("OMP_WAIT_POLICY", "passive");    // Spinning only delays the thread that is waited for.
  environment.try_emplace("OPENBLAS_THREAD_TIMEOUT", "4");  // Its idle threads would spin for 2^26 cycles.
  environment["PYTHONHASHSEED"] = std::to_string(options.seed % 4'294'967'295 + 1);
  environment["PYTHONUNBUFFERED"] = "1";
  environment["PYTHONDONTWRITEBYTECODE"] = "1";  // Or the first run would differ from the others.
  return program;
}

}  // namespace rankle::explorer
