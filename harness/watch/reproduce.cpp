#include "watch/reproduce.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "reports/words.h"

namespace rankle::watch {
namespace {

// As --fault names it, or empty.
std::string_view kind_of(const Operation& operation) {
  if (operation.role != Role::kCollective) return operation.role == Role::kSend ? "send" : "";
  std::string name;
  for (const unsigned char c : operation.form->call) {
    if (c != '_') name += static_cast<char>(std::tolower(c));
  }
  for (const char* kind :
       {"allreduce", "reducescatter", "allgather", "alltoall", "broadcast", "reduce", "gather", "scatter"}) {
    if (name.find(kind) != std::string::npos) return kind;
  }
  return "";
}

// A fault strikes on every communicator, so the kind narrows it where the file reaches back far enough to count.
std::string place_of(Part part) {
  const std::vector<Operation>& operations = part.peer->member->operations;
  const uint64_t number = part.operation->number;
  std::string_view kind;
  for (const Operation& other : operations) {
    if (other.number == number && kind.empty()) kind = kind_of(other);
  }
  if (kind.empty() || operations.front().number > 1) return fmt::format("nth={}", number);
  std::set<uint64_t> alike;
  for (const Operation& other : operations) {
    if (other.number <= number && kind_of(other) == kind) alike.insert(other.number);
  }
  return fmt::format("kind={},nth={}", kind, alike.size());
}

// A dump has no command line, but its outermost frame is the script.
std::vector<std::string> program_of(const Job& job) {
  if (!job.command.empty()) return job.command;
  for (const Process& process : job.processes) {
    for (const Member& member : process.members) {
      if (job.groups.empty() || member.operations.empty()) continue;
      const trace::Stack stack = process.stack_at(member.operations.front().place, nullptr);
      const auto own = std::find_if(stack.rbegin(), stack.rend(), [](auto& frame) { return !frame.library; });
      if (own != stack.rend()) return {"python", own->file, "ARGUMENTS"};
    }
  }
  return {"PROGRAM"};
}

}  // namespace

std::string command_to_reproduce(const Job& job, const Matching& matching, Culprit culprit) {
  int32_t gpus = 1;
  int32_t ranks = 1;
  std::set<Time> sessions;
  for (const auto& entry : matching.communicators()) gpus = std::max(gpus, entry.second.size);
  for (const Process& process : job.processes) {
    ranks = std::max(ranks, process.world_size);
    sessions.insert(process.session);
  }
  std::string text = fmt::format("rankle run --gpus {}", std::max(gpus, ranks));
  // Otherwise the watched command is itself the launcher.
  if (ranks > 1 && (sessions.size() > 1 || !job.groups.empty())) text += fmt::format(" --ranks {}", ranks);
  if (culprit.stuck && culprit.stuck.operation->role != Role::kInit) {
    text += culprit.dead_rank < 0 ? " --fault stuck-collective:"
                                  : fmt::format(" --fault kill:rank={},in=collective,", culprit.dead_rank);
    text += place_of(culprit.stuck);
  }
  return text + " -- " + reports::shell_words(program_of(job));
}

}  // namespace rankle::watch
