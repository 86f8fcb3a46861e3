#include "explorer/outputs.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "os/path_table.h"
#include "protocol/station.h"

namespace rankle::explorer {
namespace {

namespace fs = std::filesystem;

constexpr size_t kPathsNamed = 8;

// Whether the program ended by itself, so that what it was writing is complete.
bool ran_to_its_end(const world::World& world) {
  if (world.state().killed_any) return false;
  if (world.state().outcome.ending == world::Ending::kPass) return true;
  const trace::ProcessId failed = world.state().failed_process;
  return failed != trace::kNone && WIFEXITED(world.processes()[failed].status) && world.state().live_processes <= 1;
}

bool same_bytes(const fs::path& a, const fs::path& b) {
  std::ifstream one(a, std::ios::binary), other(b, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return std::equal(Bytes(one), Bytes(), Bytes(other), Bytes());
}

bool same(const fs::path& real, const fs::path& own) {
  std::error_code error;
  const fs::file_status a = fs::symlink_status(real, error), b = fs::symlink_status(own, error);
  if (a.type() != b.type() || a.permissions() != b.permissions()) return false;
  if (fs::is_symlink(a)) return fs::read_symlink(real, error) == fs::read_symlink(own, error);
  if (fs::is_regular_file(a)) return fs::file_size(real, error) == fs::file_size(own, error) && same_bytes(real, own);
  if (!fs::is_directory(a)) return true;
  std::set<fs::path> names;
  for (const fs::path& folder : {real, own}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
      names.insert(entry.path().filename());
  }
  return std::all_of(names.begin(), names.end(), [&](const fs::path& name) { return same(real / name, own / name); });
}

// Readers, and a kill at any moment, see the old file or the new one.
void replace(const fs::path& path, const fs::path& with) {
  const fs::path draft = path.parent_path() / fmt::format(".rankle-{}.part", getpid());
  try {
    fs::copy_file(with, draft, fs::copy_options::overwrite_existing);
    if (struct stat old{}; stat(path.c_str(), &old) == 0) std::ignore = chown(draft.c_str(), old.st_uid, old.st_gid);
    fs::rename(draft, path);
  } catch (const fs::filesystem_error&) {
    unlink(draft.c_str());
    throw;
  }
}

void append(const fs::path& path, const fs::path& from, uint64_t offset) {
  std::ofstream to(path, std::ios::binary | std::ios::app);
  if (fs::file_size(from) > offset)
    to << std::ifstream(from, std::ios::binary).seekg(static_cast<long>(offset)).rdbuf();
  if (!to.flush()) throw fs::filesystem_error("append", path, std::error_code(errno, std::generic_category()));
}

}  // namespace

Outputs::Outputs(const Session& session, const Worker& worker) {
  const world::World& world = worker.world();
  const auto* in_program = &reinterpret_cast<const world::World*>(protocol::kWorldAddress)->heap();
  const auto* table = world.heap().find_root<os::PathTable>(world::Tenant::kFiles, in_program);
  if (table == nullptr) return;
  const std::vector<std::string>& emptied = session.options.empty_folders;
  static std::atomic<uint64_t> outputs_kept;
  table->for_each([&](std::string_view name, const os::PathEntry& entry) {
    const std::string path(name), own = worker.keeper().private_path(path);
    const auto holds_it = [&](const std::string& folder) { return os::is_under(path, folder); };
    if (std::any_of(emptied.begin(), emptied.end(), holds_it)) return;
    std::error_code error;
    const bool is_top = entry.side == os::Side::kOwn && table->side_of(os::folder_of(path)) != os::Side::kOwn;
    if (is_top && !entry.was_there) created_.push_back(path);
    if (os::is_under(path, "/dev/shm")) return;

    const bool appends = entry.use == os::Use::kAppended;
    const bool is_safe = appends || !fs::exists(path, error) || (ran_to_its_end(world) && !fs::is_empty(own, error));
    if (entry.is_output() && is_safe && fs::is_regular_file(fs::symlink_status(own, error))) {
      Output output{path, fmt::format("{}/output-{}", session.folder, ++outputs_kept)};
      if (appends) output.appended_at = entry.old_size;
      if (fs::copy_file(own, output.kept, error)) return outputs_.push_back(std::move(output));
    }
    if ((is_top || entry.use != os::Use::kNone) && !same(path, own)) changed_.insert(path);
    if (entry.own_attributes && fs::status(path, error).permissions() != fs::status(own, error).permissions()) {
      changed_.insert(path);
    }
  });
  std::reverse(created_.begin(), created_.end());
}

std::vector<std::string> Outputs::deliver() const {
  std::vector<std::string> sentences;
  std::set<std::string> changed = changed_;
  for (const Output& output : outputs_) {
    try {
      const fs::path path = output.path;
      fs::create_directories(path.parent_path());
      output.appended_at ? append(path, output.kept, *output.appended_at) : replace(path, output.kept);
      for (std::string_view above = output.path; !above.empty();)
        changed.erase(std::string(above = os::folder_of(above)));
    } catch (const fs::filesystem_error& error) {
      sentences.push_back(
          fmt::format("The program's output {} could not be written: {}.", output.path, error.code().message()));
    }
  }
  std::vector<std::string> named;
  for (const std::string& path : changed) {
    if (named.empty() || !os::is_under(path, named.back())) named.push_back(path);
  }
  if (named.empty()) return sentences;
  if (const size_t count = named.size(); count > kPathsNamed) {
    named.resize(kPathsNamed);
    named.push_back(fmt::format("and {} more", count - kPathsNamed));
  }
  sentences.push_back(fmt::format(
      "The program's changes to these stayed private, and --real-path lets it make them: {}.", fmt::join(named, ", ")));
  return sentences;
}

}  // namespace rankle::explorer
