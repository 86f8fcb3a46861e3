// What a program's file says, and what a trial run shows.
#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "explorer/explorer.h"
#include "tools/rankle/doctor.h"

namespace rankle::tools {
namespace {

constexpr uint64_t kTrialSchedules = 3;
constexpr trace::Nanos kTrialTime = 60 * trace::kSecond;
constexpr uint32_t kGpusOfOneNode = 8;

// The names of an ELF file's sections and of the libraries that it needs. Empty for any other file.
class ElfNames {
 public:
  explicit ElfNames(const std::string& path) {
    elf_version(EV_CURRENT);
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return;
    Elf* elf = elf_begin(fd, ELF_C_READ, nullptr);
    size_t section_names = 0;
    if (elf_getshdrstrndx(elf, &section_names) == 0) {
      for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
        read_section(elf, section, section_names);
      }
    }
    elf_end(elf);
    close(fd);
  }

  bool empty() const { return names_.empty(); }

  bool has(std::string_view prefix) const {
    return std::any_of(names_.begin(), names_.end(), [&](const std::string& name) { return name.starts_with(prefix); });
  }

 private:
  void read_section(Elf* elf, Elf_Scn* section, size_t section_names) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) return;
    add(elf_strptr(elf, section_names, header.sh_name));
    if (header.sh_type != SHT_DYNAMIC) return;
    GElf_Dyn entry;
    for (int index = 0; gelf_getdyn(elf_getdata(section, nullptr), index, &entry) != nullptr; ++index) {
      if (entry.d_tag == DT_NEEDED) add(elf_strptr(elf, header.sh_link, entry.d_un.d_val));
    }
  }

  void add(const char* name) {
    if (name != nullptr) names_.emplace_back(name);
  }

  std::vector<std::string> names_;
};

Diagnosis judge_trial(const std::string& topic, const trace::Result& result) {
  if (result.verdict == trace::Verdict::kInconclusive) return {Health::kUnknown, topic, result.reason};
  if (result.findings.empty()) {
    return {Health::kOk, topic,
            fmt::format("under control for {} schedules, {} steps", result.schedules, result.steps)};
  }
  const trace::Finding& finding = result.findings.front();
  return {Health::kNote, topic,
          fmt::format("under control up to a {}, which `rankle run` explains: {}", trace::name_of(finding.kind),
                      finding.summary)};
}

}  // namespace

std::optional<std::string> find_on_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* variable = std::getenv("PATH");
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
    std::string path = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

Diagnosis trial_run(const std::string& topic, const std::vector<std::string>& argv, uint32_t gpus) {
  std::error_code error;
  std::string out = std::filesystem::temp_directory_path(error) / "rankle-doctor-XXXXXX";
  if (error || mkdtemp(out.data()) == nullptr)
    return {Health::kProblem, topic, "not tried, for lack of a temporary folder"};
  Diagnosis diagnosis;
  try {
    const explorer::SearchOptions search{
        .schedules = kTrialSchedules, .time_limit = kTrialTime, .jobs = 1, .shrink = false};
    diagnosis = judge_trial(topic, explorer::explore({.argv = argv}, {.gpus = gpus}, search, out));
  } catch (const trace::UsageError& refusal) {
    diagnosis = {Health::kProblem, topic, refusal.what()};
  }
  std::filesystem::remove_all(out, error);
  return diagnosis;
}

std::vector<Diagnosis> examine_program(const std::vector<std::string>& argv, std::optional<uint32_t> gpus) {
  const ElfNames file(find_on_path(argv.front()).value_or(""));
  const bool uses_cuda = file.has("libcuda") || file.has("libnccl") || file.has(".nv_fatbin");
  std::vector<Diagnosis> diagnoses;
  if (!file.empty() && !file.has(".debug_info") && !file.has(".gnu_debuglink")) {
    diagnoses.push_back({Health::kNote, "Debug information", "none, so reports show no source lines; build with -g"});
  }
  if (uses_cuda) diagnoses.push_back({Health::kOk, "CUDA", "linked; give `rankle run` the option --gpus"});
  diagnoses.push_back(trial_run(argv.front(), argv, gpus.value_or(uses_cuda ? kGpusOfOneNode : 0)));
  return diagnoses;
}

}  // namespace rankle::tools
