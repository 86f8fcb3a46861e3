#include "runtime/entry/cuda/operators.h"

#include "gpu/access.h"
#include "gpu/capture.h"
#include "gpu/wait.h"
#include "runtime/core/api.h"
#include "runtime/entry/cuda/extension.h"
#include "runtime/entry/cuda/handles.h"

namespace rankle {

struct pytorch::Turn {
  gpu::Work& work;
  uint64_t bytes = 0;
};

namespace cuda {
namespace {

using Mode = OperatorCall::Mode;
using Need = OperatorCall::Need;

constexpr Nanos kLaunchNanos = 2 * trace::kMicrosecond;
constexpr uint64_t kBytesPerNanosecond = 1000;

[[gnu::tls_model("initial-exec")]] thread_local OperatorCall* innermost = nullptr;

cudaError_t abandon(Need need) {
  innermost->need = need;
  return kAbandonRehearsal;
}

cudaError_t queue(const char* name, Stream& stream, pytorch::Job* given) {
  const std::shared_ptr<pytorch::Job> job(given, [](pytorch::Job* done) { done->release(); });
  Origin& origin = thread().origin;
  origin.operation = name;
  origin.site = trace::hash_text(name);  // All operators are queued from one place.
  return launch_task(stream, {here(), cudaGraphNodeTypeKernel, [job](Work& work) {
                                if (process().sticky_error != cudaSuccess) return;
                                pytorch::Turn turn{work};
                                job->run(&turn);
                                work.time += kLaunchNanos + static_cast<Nanos>(turn.bytes / kBytesPerNanosecond);
                              }});
}

const char* text_of(cudaError_t error) { return error == cudaSuccess ? nullptr : cudaGetErrorString(error); }

}  // namespace

OperatorCall* current_operator() { return innermost; }
bool is_rehearsing() { return innermost != nullptr && innermost->mode == Mode::kRehearsed; }
bool replaces_kernels() { return innermost != nullptr && innermost->mode != Mode::kNamed; }

cudaError_t replace_kernel(Function& function, Stream& stream) {
  RANKLE_TRY(load_unread(function, *stream.context));
  if (is_rehearsing()) return rehearse_work(stream);
  pytorch::Job* job = std::exchange(innermost->job, nullptr);
  return job != nullptr ? queue(innermost->name, stream, job) : cudaSuccess;
}

cudaError_t rehearse(const Copy& what) {
  const AllocationPtr to = memory().find_live(what.to.address);
  if (to == nullptr ? !memory().owns(what.to.address) : to->on_host()) return abandon(Need::kValues);
  innermost->gave_work = true;
  return cudaSuccess;
}

cudaError_t rehearse_work(Stream& stream) {
  innermost->gave_work = true;
  return check_capture_allows_work(stream);
}

cudaError_t rehearse_wait() { return abandon(Need::kValues); }

void abandon_rehearsal() {
  innermost->abandon();
  __builtin_unreachable();
}

Function& blank_kernel() {
  static Function* blank = nullptr;
  if (blank == nullptr) {
    auto* module = new Module(".version 7.0 .target sm_80 .address_size 64 .visible .entry blank() { ret; }");
    blank = module->find("blank");
    blank->kernel = module->code.find_kernel("blank");
  }
  return *blank;
}

// torch.cuda._sleep, in aten/src/ATen/cuda/Sleep.cu. The virtual clock counts a cycle each nanosecond.
bool make_pytorch_task(Function& function, const Launch& launch, Task& task) {
  const bool sleeps = function.name.starts_with("_ZN2at4cuda") && function.name.ends_with("11spin_kernelEl");
  if (!sleeps || !has_pytorch_adapter() || launch.arguments == nullptr) return false;
  thread().origin.operation = "torch.cuda._sleep";
  task = computed_task({}, {}, std::max<Nanos>(*static_cast<const int64_t*>(launch.arguments[0]), 0), [] {});
  return true;
}

}  // namespace cuda
}  // namespace rankle

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)
using rankle::pytorch::Turn;

extern "C" {

OperatorCall* rankleCurrentOperator() { return innermost; }

void rankleEnterOperator(OperatorCall* call) {
  call->outer = std::exchange(innermost, call);
  if (call->quiet) ++rankle::runtime::the_world().me().quiet;
}

void rankleLeaveOperator() {
  if (innermost->quiet) --rankle::runtime::the_world().me().quiet;
  innermost = innermost->outer;
}

const char* rankleQueueJob(const char* name, void* stream, rankle::pytorch::Job* job) {
  const auto body = [&] {
    return with_stream(static_cast<cudaStream_t>(stream), [&](Stream& on) { return queue(name, on, job); });
  };
  return text_of(api(body, "cudaLaunchKernel"));
}

const char* rankleAwaitStream(void* stream) {
  return text_of(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
}

void rankleBeginComputing() { rankle::runtime::hide_steps(true); }
void rankleEndComputing() { rankle::runtime::hide_steps(false); }

void rankleTouch(Turn* turn, uint64_t begin, uint64_t end, rankle::pytorch::Touch how) {
  constexpr Use kUses[] = {Use::kRead, Use::kWrite, Use::kAtomic};
  access(turn->work, {begin, end}, kUses[static_cast<int>(how)]);
  turn->bytes += end - begin;
}

void rankleFailAssertion(Turn* turn, const char* message) {
  fail_on_device(turn->work, cudaErrorAssert, text(describe(turn->work.task.origin), ": Assertion failed: ", message));
}

void rankleCannotRun(Turn* turn, const char* why) { run_as_opaque(turn->work, explain_operator(turn->work, why)); }

void rankleLacks(const char* call, const char* use) {
  if (is_rehearsing()) {
    abandon(OperatorCall::Need::kLibrary);
    abandon_rehearsal();
  }
  const std::string lack = text(call, use, " is not modelled by the virtual GPUs");
  if (innermost == nullptr) platform::lose_control(lack);
  platform::lose_control(text(innermost->name, " cannot run: ", lack, "; try that operator on CPU tensors"));
}

// The first bytes in [*begin, *end) where a new stream's read or write would race with work that has run, if any.
// With it, a test compares what operators touch with what their kernels do.
bool rankleFindUnorderedUse(uint64_t* begin, uint64_t* end, bool writes) {
  const AllocationPtr allocation = memory().find_live(*begin);
  if (allocation == nullptr) return false;
  bool found = false;
  for (Range rest{*begin, *end}; rest.begin < rest.end; rest.end = *begin, found = true) {
    const auto use = allocation->shadow.find_conflict(rest, writes ? Use::kWrite : Use::kRead, process().clock, kNone);
    if (!use) break;
    *begin = use->range.begin;
    *end = use->range.end;
  }
  return found;
}
}
