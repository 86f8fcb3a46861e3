#include "gpu/kernel_turns.h"

#include <algorithm>

#include "gpu/lasting.h"

namespace rankle::gpu {
namespace {

constexpr Nanos kPollInterval = 100 * trace::kMicrosecond;
constexpr uint32_t kMostPauses[] = {32, 32, 1024};  // By KernelTurns::Kind.

// The kernels of this process that wait, and the bytes that each polls.
struct Watchers {
  std::map<ActorId, std::span<const Range>> polled;
};

bool overlap(std::span<const Range> sorted, Range range) {
  const auto first = std::ranges::upper_bound(sorted, range.begin, {}, &Range::end);
  return first != sorted.end() && first->begin < range.end;
}

bool is_watched(uint64_t address) {
  return std::ranges::any_of(lasting<Watchers>().polled, [&](const auto& watcher) {
    return overlap(watcher.second, {address, address + 1});
  });
}

}  // namespace

// A kernel that the host has yet to launch is there in the schedules in which this one starts later.
bool KernelTurns::has_company() const {
  const auto is_kernel = [](const WorkPtr& work) { return work->task.origin.kernel != nullptr; };
  return std::ranges::any_of(process().streams, [&](const auto& stream) {
    return stream.get() != work_.stream && std::ranges::any_of(stream->queue, is_kernel);
  });
}

bool KernelTurns::is_visible(uint64_t address) {
  if (last_used_ == nullptr || address < last_used_->range.begin || address >= last_used_->range.end) {
    last_used_ = memory().find_live(address);
  }
  if (last_used_ == nullptr) return false;
  if (last_used_->kind != MemoryKind::kDevice || last_used_->has_shared_pages) return true;
  if (!has_company_) has_company_ = has_company();
  return *has_company_;
}

bool KernelTurns::pauses_after(uint64_t address, bool writes) {
  const Kind kind = !writes ? kRead : is_watched(address) ? kWatchedWrite : kWrite;
  if (pauses_[kind] > kMostPauses[kind] || !is_visible(address)) return false;
  if (++pauses_[kind] <= kMostPauses[kind]) return true;
  platform::journal().note_unsearched(text("The ", describe(work_.task.origin), " gave way at only its first ",
                                           kMostPauses[kind], " atomic and volatile ", writes ? "writes." : "reads."),
                                      world::Risk::kCouldHideBug);
  return false;
}

void KernelTurns::pause() {
  has_company_.reset();
  const Origin& origin = work_.task.origin;
  // Another kernel may take the access as leave to use what this one has yet to write.
  platform::step(trace::OpKind::kGpuWork, origin, subtopic(process().topic, "atomics"), Access::kWrite);
  if (detailed())
    platform::describe_step(origin, text(describe(origin), " goes on after an atomic or volatile access"));
}

Nanos KernelTurns::await_memory(const ptx::Result& result) {
  has_company_.reset();
  const Origin& origin = work_.task.origin;
  const std::string what = text("memory that ", describe(origin), " polls");
  if (result.status == ptx::Status::kWaiting) {
    platform::note_poll(what, Hang::kPlain);
  } else {
    platform::note_progress();
  }
  // A kernel with a timeout must not find that more time has passed than the host has had.
  const bool keeps_time = result.read_clock && !platform::settings().first_edition();
  auto& polled = lasting<Watchers>().polled;
  polled[platform::self()] = result.atomic_reads;
  platform::block({origin, [&] { return Blocked{.what = what, .stack = origin.stack}; },
                   std::max(platform::now() + kPollInterval, keeps_time ? work_.time : 0), world::Timer::kSleep});
  polled.erase(platform::self());
  const Nanos behind = keeps_time ? std::max<Nanos>(platform::now() - work_.time, 0) : 0;
  work_.time += behind;
  return behind;
}

void KernelTurns::wake_watchers(std::span<const Range> written) {
  if (platform::settings().first_edition()) return;
  for (const auto& [actor, polled] : lasting<Watchers>().polled) {
    if (std::ranges::any_of(polled, [&](Range range) { return overlap(written, range); })) platform::wake(actor);
  }
}

}  // namespace rankle::gpu
