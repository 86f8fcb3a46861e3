// Finds and loads the files of a job.
#include "watch/folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <memory>
#include <set>

#include "reports/words.h"
#include "trace/files.h"
#include "trace/schedule.h"
#include "watch/analysis.h"
#include "watch/ring_reader.h"

namespace rankle::watch {
namespace {

constexpr std::string_view kRingSuffix = ".ring";
constexpr size_t kMostFileNotes = 16;
constexpr size_t kMostRankDigits = 6;

// An absent folder has none.
std::vector<std::string> files_in(const std::string& folder, std::string_view suffix) {
  std::vector<std::string> paths;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().native().ends_with(suffix) && entry.is_regular_file(error)) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::string suffix_of(Time session) { return fmt::format(".{:x}{}", session, kRingSuffix); }

bool read_start(const std::string& path, void* start, size_t size) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  const bool whole = read(fd, start, size) == static_cast<ssize_t>(size);
  close(fd);
  return whole;
}

// PyTorch ends a dump's name with its rank, and a dump does not say the rank itself. Returns -1 for other files.
int32_t flight_record_rank(const std::string& path) {
  std::string_view name = reports::base_name(path);
  for (const std::string_view suffix : {".json", ".pkl", ".pickle"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  name.remove_prefix(name.find_last_not_of("0123456789") + 1);
  char first = '{';  // An empty file is a dump that was cut off.
  if (name.empty() || name.size() > kMostRankDigits) return -1;
  read_start(path, &first, 1);
  int32_t rank = -1;
  if (first == '{' || first == '\x80') std::from_chars(name.data(), name.data() + name.size(), rank);
  return rank;
}

// A folder may hold the rings of earlier jobs. Processes are of one job if one command started them, if they share a
// communicator, or if they ran at the same time.
void keep_one_job(Job& job, Time session) {
  if (session == 0) {
    for (const Process& process : job.processes) session = std::max(session, process.session);
  }
  std::set<Time> sessions{session};
  std::set<uint64_t> communicators;
  const auto belongs = [&](const Process& process) {
    const auto shared = [&](const Member& member) { return communicators.contains(member.communicator); };
    return sessions.contains(process.session) || process.last_seen > *sessions.begin() ||
           std::any_of(process.members.begin(), process.members.end(), shared);
  };
  for (size_t known = 0; known != sessions.size() + communicators.size();) {
    known = sessions.size() + communicators.size();
    for (const Process& process : job.processes) {
      if (!belongs(process)) continue;
      sessions.insert(process.session);
      for (const Member& member : process.members) communicators.insert(member.communicator);
      communicators.erase(0);
    }
  }
  if (const size_t old = std::erase_if(job.processes, std::not_fn(belongs))) {
    job.notes.push_back(fmt::format("Left out {} of earlier jobs.", reports::count_of(old, "file")));
  }
}

// Ranks that one task of a launcher forks all inherit its number. Their largest communicator then numbers them.
void renumber_forked_ranks(Job& job) {
  std::map<std::pair<uint64_t, int32_t>, const Process*> holders;
  bool inherited = false;
  for (const Process& process : job.processes) {
    for (const Member& member : process.members) {
      if (member.communicator == 0 || process.rank < 0) continue;
      inherited |= holders.try_emplace({member.communicator, process.rank}, &process).first->second != &process;
    }
  }
  for (Process& process : job.processes) {
    if (!inherited) return;
    const auto largest = std::ranges::max_element(process.members, {}, &Member::size);
    process.rank = largest == process.members.end() ? -1 : largest->rank;
    process.world_size = largest == process.members.end() ? 0 : largest->size;
  }
}

}  // namespace

bool has_rings(const std::string& folder) { return !files_in(folder, kRingSuffix).empty(); }

bool has_flight_records(const std::string& folder) {
  const std::vector<std::string> paths = files_in(folder, "");
  return std::any_of(paths.begin(), paths.end(), [](const std::string& path) { return flight_record_rank(path) >= 0; });
}

Job load_job(const std::vector<std::string>& folders, Time session) {
  Job job;
  const bool rings = session != 0 || std::any_of(folders.begin(), folders.end(), has_rings);
  std::set<int32_t> dumped;
  for (const std::string& folder : folders) {
    for (const std::string& path : files_in(folder, rings ? kRingSuffix : "")) {
      try {
        if (rings) {
          read_ring(trace::read_file(path), job);
        } else if (const int32_t rank = flight_record_rank(path); rank >= 0 && !dumped.contains(rank)) {
          read_flight_record(trace::read_file(path), rank, job);
          dumped.insert(rank);
        }
      } catch (const trace::UsageError& error) {
        if (++job.unusable_files > kMostFileNotes) continue;
        job.notes.push_back(fmt::format("Not used: {} {}.", reports::base_name(path), error.what()));
      }
    }
  }
  if (job.unusable_files > kMostFileNotes) {
    job.notes.push_back(
        fmt::format("Not used: {}.", reports::count_of(job.unusable_files - kMostFileNotes, "more file")));
  }
  if (rings) {
    keep_one_job(job, session);
    renumber_forked_ranks(job);
  } else {
    align_flight_records(job);
  }
  std::stable_sort(job.processes.begin(), job.processes.end(), [](auto& a, auto& b) { return a.rank < b.rank; });
  return job;
}

Glance glance_at(const std::string& folder, Time session) {
  Glance glance;
  const auto ring = std::make_unique_for_overwrite<Ring>();
  for (const std::string& path : files_in(folder, suffix_of(session))) {
    if (!read_start(path, ring.get(), offsetof(Ring, communicators)) || ring->header.magic != kRingMagic) continue;
    ++glance.rings;
    glance.world_size = std::max(glance.world_size, ring->header.world_size);
    for (const ThreadRecord& thread : ring->threads) {
      const std::optional<Wait> wait = current_wait(thread, ring->header.heartbeat);
      if (!wait || wait->until - wait->since < ring->header.stall_limit) continue;
      glance.overdue_since = std::max(glance.overdue_since, wait->since);
    }
  }
  return glance;
}

bool others_alive(const std::string& folder, Time session, Time time) {
  const std::vector<std::string> paths = files_in(folder, kRingSuffix);
  return std::any_of(paths.begin(), paths.end(), [&](const std::string& path) {
    RingHeader header{};
    return read_start(path, &header, sizeof header) && header.session != session && !header.exited &&
           header.heartbeat > time;
  });
}

}  // namespace rankle::watch
