#include "watch/waits.h"

#include <algorithm>
#include <span>

namespace rankle::watch {
namespace {

// Those with tickets above `after`, up to `last`.
std::span<const Operation> between(const Member& member, Ticket after, Ticket last) {
  const auto beyond = [&](Ticket ticket) {
    return std::partition_point(member.operations.begin(), member.operations.end(),
                                [&](const Operation& operation) { return operation.ticket <= ticket; });
  };
  return {beyond(after), beyond(std::max(after, last))};
}

// An operation that cannot finish explains a wait best, then one that no rank has seen finish. Among equals, one that
// the thread asked for comes first: it would have waited for that one anyway.
Delay explain_current(const Process& process, const Wait& wait, const Matching& matching) {
  Delay delay{&process, &wait, {}, false, wait.until - wait.since};
  std::tuple<int, bool, Ticket> best{-1, false, 0};
  for (const Behind& behind : wait.behind) {
    const Peer* peer = matching.peer(process, behind.communicator);
    if (!peer) continue;
    for (const Operation& operation : between(*peer->member, peer->member->done, behind.any)) {
      const Node& node = matching.node({peer, &operation});
      const bool named = operation.ticket <= behind.named;
      const std::tuple<int, bool, Ticket> merit{node.stuck ? 2 : node.seen_finished ? 0 : 1, named, ~operation.ticket};
      if (merit <= best) continue;
      best = merit;
      delay.behind = {peer, &operation};
      delay.needless = !named;
    }
  }
  return delay;
}

// The watcher does not see operations finish. It knows that one held a wait up if a rank issued it during the wait.
Delay explain_ended(const Process& process, const Wait& wait, const Matching& matching) {
  Delay delay{&process, &wait, {}, true};
  Time needed_until = wait.since;
  Time held_until = wait.since;
  for (const Behind& behind : wait.behind) {
    const Peer* peer = matching.peer(process, behind.communicator);
    if (!peer) continue;
    if (const auto named = between(*peer->member, behind.done, behind.named); !named.empty()) {
      needed_until = std::max(needed_until, matching.node({peer, &named.back()}).last_issued);
    }
    const auto others = between(*peer->member, std::max(behind.done, behind.named), behind.any);
    if (others.empty()) continue;
    // In a group, any member may be the one whose peer came last.
    for (auto last = others.rbegin(); last != others.rend() && last->number == others.back().number; ++last) {
      const Node& node = matching.node({peer, &*last});
      if (node.last_issued <= held_until || node.last_issued > wait.until || node.lacks_ranks) continue;
      held_until = node.last_issued;
      delay.behind = {peer, &*last};
    }
  }
  delay.lost = held_until - needed_until;
  return delay;
}

}  // namespace

std::vector<Delay> explain_waits(const Job& job, const Matching& matching) {
  std::vector<Delay> delays;
  for (const Process& process : job.processes) {
    for (const Wait& wait : process.waits) {
      const Delay delay = (wait.ended ? explain_ended : explain_current)(process, wait, matching);
      if (wait.ended ? delay.behind && delay.lost > 0 : delay.behind || !wait.inferred) delays.push_back(delay);
    }
  }
  std::stable_sort(delays.begin(), delays.end(), [](const Delay& a, const Delay& b) { return a.lost > b.lost; });
  return delays;
}

std::string_view advice_for(std::string_view call) {
  const auto has = [&](std::string_view part) { return call.find(part) != std::string_view::npos; };
  if (has("DeviceSynchronize") || has("CtxSynchronize")) {
    return "wait for the work that is needed, with cudaStreamSynchronize or cudaEventSynchronize.";
  }
  if (has("Free") || has("lloc") || has("Unregister")) {
    return "use cudaMallocAsync and cudaFreeAsync, or allocate and free while no collective is in flight.";
  }
  if (has("Launch") || has("Func") || has("Module")) {
    return "load kernels before the collective starts (CUDA_MODULE_LOADING=EAGER does), and launch them on a stream "
           "made "
           "with cudaStreamNonBlocking.";
  }
  if (has("ncclComm") || has("Reset")) return "finish or abort the device's other communicators first.";
  return "keep off the legacy default stream, or make the collective's stream with cudaStreamNonBlocking.";
}

}  // namespace rankle::watch
