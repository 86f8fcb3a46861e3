#include "explorer/explain.h"

#include <fmt/core.h>

#include <charconv>
#include <filesystem>
#include <unordered_map>
#include <unordered_set>

#include "explorer/explorer.h"
#include "explorer/symbolizer.h"

namespace rankle::explorer {
namespace {

using trace::kNone;
using world::NoteKind;
using world::ObjectKind;

// By world::ObjectKind.
constexpr std::string_view kObjectNames[] = {"mutex",
                                             "read-write lock",
                                             "condition variable",
                                             "semaphore",
                                             "barrier",
                                             "initialisation",
                                             "futex",
                                             "variable",
                                             "",
                                             "",
                                             "file",
                                             "channel",
                                             "",
                                             ""};

constexpr size_t kMostFramesOfSteps = 50'000;
constexpr size_t kBriefFrames = 8;

bool is_python_library(const std::string& file) {
  const bool installed = file.find("-packages/") != std::string::npos;
  return file.starts_with("<frozen") || (file.find("/lib/python3") != std::string::npos && !installed);
}

class Reader {
 public:
  explicit Reader(const Worker& worker) : worker_(worker), world_(worker.world()), journal_(world_.journal()) {}

  trace::Finding read(const Run& run) {
    finding_.kind = run.kind;
    finding_.trace_hash = run.trace_hash;
    finding_.preemptions = run.preemptions;
    finding_.delay = run.delay;
    read_actors();
    read_steps();
    for (const world::Note& note : journal_.notes()) read_note(note);
    if (saw_python_) hide_interpreter();
    const auto [older, newer] = journal_.output();
    finding_.output = worker_.raw_output().append(older).append(newer);
    correct_abort_line();
    add_backward_lines();
    return std::move(finding_);
  }

 private:
  std::string text(world::TextId id) const { return std::string(journal_.text(id)); }

  // Under Python, native code without source lines is the interpreter or a library.
  void hide_interpreter() {
    for (trace::Stack& stack : finding_.stacks) {
      for (trace::Frame& frame : stack) frame.library |= !frame.python && frame.source.empty();
    }
  }

  // An optimiser merges a function's calls of abort(), so the line in the message is the one to trust.
  void correct_abort_line() {
    if (finding_.kind != trace::FindingKind::kFailure || finding_.evidence.empty()) return;
    trace::StackId& id = finding_.evidence.back().stack;
    if (id == kNone) return;
    trace::Stack stack = finding_.stacks[id];
    const auto own = std::ranges::find_if(stack, [](const auto& frame) { return !frame.library && frame.line > 0; });
    if (own == stack.end() || own->python) return;
    std::string_view message = finding_.output;
    message = message.substr(0, message.find_last_not_of('\n') + 1);
    message.remove_prefix(message.rfind('\n') + 1);
    const std::string name = std::filesystem::path(own->file).filename().string() + ":";
    const size_t at = message.find(name);
    uint32_t line = own->line;
    if (at != message.npos) std::from_chars(message.begin() + at + name.size(), message.end(), line);
    if (line == own->line) return;
    own->line = line;
    own->source = symbolizer_.source_line(
        worker_.keeper().host_path(worker_.directory() / std::filesystem::path(own->file)), line);
    id = finding_.stacks.size();
    finding_.stacks.push_back(std::move(stack));
  }

  // PyTorch's autograd threads work for a backward() that another thread has called, and that is the user's line.
  void add_backward_line(trace::StackId& id, int32_t rank) {
    const auto runs = [&](trace::StackId stack, std::string_view function) {
      return stack != kNone && std::ranges::any_of(finding_.stacks[stack], [&](const trace::Frame& frame) {
               return frame.function.find(function) != std::string::npos;
             });
    };
    if (!runs(id, "Engine::thread_init")) return;
    const auto& steps = finding_.steps;
    const auto of_rank = [&](const trace::Step& step) { return finding_.actors[step.actor].rank == rank; };
    auto from =
        std::find_if(steps.rbegin(), steps.rend(), [&](auto& step) { return step.stack == id && of_rank(step); });
    if (from == steps.rend()) from = steps.rbegin();
    const auto caller = std::find_if(from, steps.rend(), [&](const trace::Step& step) {
      return of_rank(step) && runs(step.stack, "_engine_run_backward");
    });
    if (caller == steps.rend()) return;
    trace::Stack joined = finding_.stacks[id];
    joined.insert(joined.end(), finding_.stacks[caller->stack].begin(), finding_.stacks[caller->stack].end());
    id = finding_.stacks.size();
    finding_.stacks.push_back(std::move(joined));
  }

  void add_backward_lines() {
    if (!saw_python_) return;
    const auto rank_of = [&](trace::ActorId actor) {
      return actor < finding_.actors.size() ? finding_.actors[actor].rank : 0;
    };
    for (auto& operation : finding_.rank_operations)
      add_backward_line(operation.stack, world_.settings().ranks > 1 ? operation.rank : 0);
    for (auto& evidence : finding_.evidence) add_backward_line(evidence.stack, rank_of(evidence.actor));
    for (auto& wait : finding_.waits) add_backward_line(wait.stack, rank_of(wait.actor));
    for (auto& stall : finding_.stalls) add_backward_line(stall.collective_stack, rank_of(stall.actor));
  }

  void read_actors() {
    std::vector<uint32_t> threads(world_.processes().size());
    for (trace::ActorId id = 0; id < world_.actors().size(); ++id) {
      const world::Actor& actor = world_.actors()[id];
      const world::Process& process = world_.processes()[actor.process];
      const bool is_rank = actor.process < world_.settings().ranks;
      std::string name = text(actor.name);
      const bool numbered = id != process.main && actor.kind == world::ActorKind::kThread;
      if (numbered) ++threads[actor.process];
      if (name.empty()) name = numbered ? fmt::format("thread {}", threads[actor.process]) : "main";
      if (!is_rank) name = fmt::format("process {} {}", actor.process - world_.settings().ranks + 1, name);
      if (world_.settings().ranks > 1) name = fmt::format("rank {} {}", process.rank, name);
      finding_.actors.push_back({.name = name,
                                 .stream = actor.kind == world::ActorKind::kStream,
                                 .process = actor.process,
                                 .rank = process.rank,
                                 .finished = actor.state == world::ActorState::kFinished});
    }
  }

  // Compiling a model takes tens of thousands of steps with stacks a hundred frames deep. All of them in full would
  // take a minute to name, and half a gigabyte.
  uint64_t first_step_with_whole_stack() const {
    std::unordered_set<world::StackId> seen;
    uint64_t first = journal_.kept_steps();
    for (size_t frames = 0; first > 0 && frames < kMostFramesOfSteps; --first) {
      const world::StackId id = journal_.kept_step(first - 1).stack;
      if (seen.insert(id).second) frames += journal_.stack(id).size();
    }
    return first;
  }

  void read_steps() {
    const uint64_t first_whole = first_step_with_whole_stack();
    for (uint64_t n = 0; n < journal_.kept_steps(); ++n) {
      const world::StepRecord& step = journal_.kept_step(n);
      if (world_.actors()[step.actor].kind == world::ActorKind::kService) continue;
      const bool own_life = step.object == world_.actors()[step.actor].life;
      finding_.steps.push_back({.index = step.index,
                                .actor = step.actor,
                                .time = step.time,
                                .kind = step.kind,
                                .call = text(step.call),
                                .object = own_life ? "" : object_name(step.object),
                                .detail = text(step.detail),
                                .stack = n >= first_whole ? stack(step.stack) : brief_stack(step.stack),
                                .preempts = step.preempts});
    }
  }

  void read_note(const world::Note& note) {
    switch (note.kind) {
      case NoteKind::kRemark:
        finding_.notes.push_back(text(note.text));
        break;
      case NoteKind::kEvidence:
        if (note.number > 0 && !explains_failure(note)) break;
        finding_.evidence.push_back({note.text == 0 ? "ended here" : text(note.text), note.actor, stack(note.stack)});
        break;
      case NoteKind::kWait:
        finding_.waits.push_back({.actor = note.actor,
                                  .call = text(note.text),
                                  .object = note.other_text != 0 ? text(note.other_text) : object_name(note.object),
                                  .stack = stack(note.stack),
                                  .since = note.number,
                                  .polling = note.flag,
                                  .in_cycle = world_.actors()[note.actor].in_cycle});
        break;
      case NoteKind::kBlocker:
        if (!finding_.waits.empty() && note.actor < finding_.actors.size())
          finding_.waits.back().blockers.push_back(note.actor);
        break;
      case NoteKind::kStall:
        finding_.stalls.push_back({.actor = note.actor,
                                   .call = text(note.text),
                                   .stack = stack(note.stack),
                                   .waited = note.number,
                                   .ended = note.flag,
                                   .collective = text(note.other_text),
                                   .collective_stack = stack(note.other_stack),
                                   .advice = text(note.advice)});
        break;
      case NoteKind::kAbsentRank:
        if (!finding_.stalls.empty()) finding_.stalls.back().absent.push_back(absent_rank(note));
        break;
      case NoteKind::kRankOperation:
        finding_.rank_operations.push_back(
            {note.rank, static_cast<uint64_t>(note.number), text(note.text), stack(note.stack), note.flag});
        break;
      case NoteKind::kAdvice:
        if (std::ranges::count(finding_.advice, text(note.text)) == 0) finding_.advice.push_back(text(note.text));
        break;
      case NoteKind::kUnsteadyInput:
        break;
    }
  }

  // Evidence with a number is a long wait. Each actor's last one is shown.
  bool explains_failure(const world::Note& wait) const {
    const auto is_later = [&](const world::Note& note) {
      return note.kind == NoteKind::kEvidence && note.number > 0 && note.actor == wait.actor;
    };
    return world_.state().failed_process != kNone &&
           std::none_of(&wait + 1, std::to_address(journal_.notes().end()), is_later);
  }

  trace::AbsentRank absent_rank(const world::Note& note) {
    trace::AbsentRank absent{note.rank, note.actor, text(note.text), stack(note.stack)};
    if (note.actor >= finding_.actors.size()) return absent;
    for (const world::Note& wait : journal_.notes()) {
      if (wait.kind != NoteKind::kWait || wait.actor != note.actor) continue;
      if (absent.doing.empty()) absent.doing = "waits in " + text(wait.text);
      absent.stack = stack(wait.stack);
    }
    if (absent.doing.empty()) absent.doing = finding_.actors[note.actor].finished ? "has exited" : "is running";
    return absent;
  }

  const std::string& object_name(trace::ObjectId id) {
    auto [entry, is_new] = object_names_.try_emplace(id);
    if (is_new && id != kNone) entry->second = name_object(world_.objects()[id], id);
    return entry->second;
  }

  std::string name_object(const world::Object& object, trace::ObjectId id) {
    if (object.label != 0) return text(object.label);
    for (trace::ActorId actor = 0; object.kind == ObjectKind::kActor && actor < world_.actors().size(); ++actor) {
      if (world_.actors()[actor].life == id) return finding_.actors[actor].name;
    }
    const std::string_view kind = kObjectNames[static_cast<int>(object.kind)];
    if (kind.empty()) return "";
    for (const world::RawFrame& place : journal_.stack(object.symbol)) {
      const std::string name = symbolizer_.variable(worker_.keeper().host_path(text(place.file)), place.place);
      if (!name.empty()) return fmt::format("{} {}", kind, name);
    }
    return fmt::format("{} {}", kind, ++objects_of_kind_[object.kind]);
  }

  trace::StackId stack(world::StackId id) {
    if (id == 0) return kNone;
    const auto [entry, is_new] = stack_ids_.try_emplace(id, finding_.stacks.size());
    if (!is_new) return entry->second;
    trace::Stack frames;
    for (const world::RawFrame& raw : journal_.stack(id)) add_frames(raw, frames);
    finding_.stacks.push_back(std::move(frames));
    return entry->second;
  }

  // The innermost frames, of Python code if there is any.
  trace::StackId brief_stack(world::StackId id) {
    const auto whole = journal_.stack(id);
    const auto is_python = [](const world::RawFrame& raw) { return raw.function != 0; };
    const bool has_python = std::any_of(whole.begin(), whole.end(), is_python);
    std::vector<std::tuple<world::TextId, world::TextId, uint64_t>> kept;
    for (const world::RawFrame& raw : whole) {
      if (kept.size() < kBriefFrames && is_python(raw) == has_python)
        kept.emplace_back(raw.file, raw.function, raw.place);
    }
    if (kept.size() == whole.size()) return stack(id);
    const auto [entry, is_new] = brief_stack_ids_.try_emplace(kept, finding_.stacks.size());
    if (is_new) {
      trace::Stack& frames = finding_.stacks.emplace_back();
      for (const auto& [file, function, place] : kept) add_frames({file, function, place}, frames);
    }
    return entry->second;
  }

  void add_frames(const world::RawFrame& raw, trace::Stack& frames) {
    const std::string file = text(raw.file);
    const std::string host_file = worker_.keeper().host_path(worker_.directory() / std::filesystem::path(file));
    if (raw.function != 0) {
      saw_python_ = true;
      const auto line = static_cast<uint32_t>(raw.place);
      frames.push_back({text(raw.function), file, line, "", true, is_python_library(file),
                        symbolizer_.source_line(host_file, line)});
    } else if (!file.starts_with(own_folder_) && file.find("/librankle_pytorch-") == file.npos) {
      for (trace::Frame& frame : symbolizer_.resolve(host_file, raw.place)) {
        frame.module = file;
        frames.push_back(std::move(frame));
      }
    }
  }

  const Worker& worker_;
  const world::World& world_;
  const world::Journal& journal_;
  std::map<std::vector<std::tuple<world::TextId, world::TextId, uint64_t>>, trace::StackId> brief_stack_ids_;
  const std::string own_folder_ = library_folder();
  Symbolizer symbolizer_;
  trace::Finding finding_;
  bool saw_python_ = false;
  std::unordered_map<world::StackId, trace::StackId> stack_ids_;
  std::unordered_map<trace::ObjectId, std::string> object_names_;
  std::unordered_map<ObjectKind, uint32_t> objects_of_kind_;
};

}  // namespace

trace::Finding read_finding(const Worker& worker, const Run& run) { return Reader(worker).read(run); }

std::vector<trace::Gap> unsearched_in(const world::World& world) {
  std::vector<trace::Gap> gaps;
  for (const world::Gap& gap : world.journal().unsearched()) {
    gaps.push_back({std::string(world.journal().text(gap.what)), gap.risk == world::Risk::kCouldHideBug});
  }
  return gaps;
}

}  // namespace rankle::explorer
