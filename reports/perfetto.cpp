// The Trace Event Format, which Perfetto and chrome://tracing open: a process per rank, and a track per actor.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "reports/escape.h"
#include "reports/formats.h"
#include "reports/stacks.h"
#include "reports/story.h"
#include "reports/words.h"

namespace rankle::reports {
namespace {

class Events {
 public:
  // Most steps take no virtual time, so each is drawn one microsecond wide, and moves the later ones along.
  void add_finding(const std::string& title, const trace::Finding& finding) {
    finding_ = &finding;
    title_ = title;
    pids_.clear();
    tids_.clear();
    double now = 0;
    std::map<trace::ActorId, double> last_seen;
    const trace::Nanos origin = finding.steps.empty() ? 0 : finding.steps.front().time;
    for (const trace::Step& step : finding.steps) {
      const double elapsed = (static_cast<double>(step.time) - static_cast<double>(origin)) / trace::kMicrosecond;
      now = std::max(now, elapsed + static_cast<double>(&step - finding.steps.data()));
      if (step.preempts) add(step.actor, fmt::format(R"("ph":"i","s":"t","name":"preempts","ts":{:.3f})", now));
      add_slice(step.actor, step_text(step), now, 1, step.stack, fmt::format(R"("step":{},)", step.index));
      last_seen[step.actor] = ++now;
    }
    for (const trace::Wait& wait : finding.waits) {
      const double start = last_seen[wait.actor];
      add_slice(wait.actor, fmt::format("waits: {} {}", wait.call, wait.object), start, now * 1.1 + 1 - start,
                wait.stack, "");
    }
  }

  std::string json() const { return "{\"traceEvents\":[\n" + join(events_, ",\n") + "\n]}\n"; }

 private:
  void add_slice(trace::ActorId actor, const std::string& name, double start, double duration, trace::StackId stack,
                 const std::string& arguments) {
    const trace::Frame* frame = main_frame(stack_of(*finding_, stack));
    add(actor, fmt::format(R"("ph":"X","name":{},"ts":{:.3f},"dur":{:.3f},"args":{{{}"where":{}}})", json_string(name),
                           start, duration, arguments, json_string(frame ? frame_text(*frame) : "")));
  }

  void add(trace::ActorId actor, const std::string& fields) {
    const int32_t rank = actor < finding_->actors.size() ? finding_->actors[actor].rank : 0;
    const bool new_process = !pids_.contains(rank);
    const bool new_track = !tids_.contains(actor);
    const int pid = new_process ? pids_[rank] = ++ids_ : pids_[rank];
    const int tid = new_track ? tids_[actor] = ++ids_ : tids_[actor];
    const auto emit = [&](const std::string& rest) {
      events_.push_back(fmt::format(R"({{"pid":{},"tid":{},{}}})", pid, tid, rest));
    };
    const auto name = [&](const char* what, const std::string& text) {
      emit(fmt::format(R"("ph":"M","name":"{}","args":{{"name":{}}})", what, json_string(text)));
    };
    if (new_process) name("process_name", fmt::format("{}, rank {}", title_, rank));
    if (new_track) name("thread_name", actor_name(*finding_, actor));
    emit(fields);
  }

  std::vector<std::string> events_;
  int ids_ = 0;
  const trace::Finding* finding_ = nullptr;
  std::string title_;
  std::map<int32_t, int> pids_;
  std::map<trace::ActorId, int> tids_;
};

}  // namespace

std::string render_perfetto(const Results& results) {
  Events events;
  for (const trace::Result& result : results) {
    for (const trace::Finding& finding : result.findings) {
      events.add_finding(fmt::format("{} in {}", name_of(finding.kind), title_of(result)), finding);
    }
  }
  return events.json();
}

}  // namespace rankle::reports
