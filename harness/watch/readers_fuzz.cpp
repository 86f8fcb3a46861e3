// A libFuzzer target for all that `rankle report` reads, through to the rendered reports.
#include <memory>

#include "reports/formats.h"
#include "reports/reports.h"
#include "reports/result_json.h"
#include "trace/schedule.h"
#include "watch/analysis.h"

namespace rankle::watch {
namespace {

void render(const trace::Result& result) {
  reports::render_text(result, true);
  reports::render_text(result, true, reports::Length::kFull);
  for (const auto format :
       {reports::render_html, reports::render_json, reports::render_perfetto, reports::render_sarif}) {
    format({result});
  }
}

// Two communicators with an operation each, and a thread that waits behind both.
void fill(Ring& ring, int rank) {
  ring.header = {kRingMagic, sizeof(Ring), 1, 1, 100, 10, 7, rank, 2, 0, 0, 2, 1, 8};
  ring.modules[0] = {1, 1000, 0, 0};
  ring.stacks.append({{5, 6}});
  ring.calls.append({1, {5, 1}, 1, kFirstStream, 7, call_id("cudaEventRecord")});
  ring.threads[0] = {
      .id = 7, .wait = {1, 1, {5, 1}, 7, call_id("cudaFree"), 0, 2}, .python = "  File \"a\", line 1 in f\n"};
  for (uint8_t i = 0; i < 2; ++i) {
    const Ticket ticket =
        ring.operations.append({2, {5, 1}, 1, 1, 8, i, 7, -1, kFirstStream, call_id("ncclAllReduce"), i});
    ring.communicators[i] = {i + 1U, 0, ticket, 0, 1, 1, rank, 2, 0, 7, 1};
    ring.threads[0].wait.behind[i] = {i, 0, 0, ticket};
  }
  ring.needless_waits.append(ring.threads[0].wait);
}

// A ring is large and mostly empty, so the input is a list of changes: a part, an offset in it, and a byte.
void read_changed_ring(std::string_view changes, int rank, Job& job) {
  const auto ring = std::make_unique<Ring>();
  fill(*ring, rank);
  void* const parts[] = {
      &ring->header,     &ring->threads[0].wait,     ring->threads[0].python,        ring->communicators,
      &ring->operations, &ring->operations.slots[2], &ring->needless_waits.slots[1], ring->modules};
  for (; changes.size() >= 3; changes.remove_prefix(3)) {
    const auto part = static_cast<uint8_t>(changes[0]);
    if (part / std::size(parts) % 2 != static_cast<size_t>(rank)) continue;
    static_cast<char*>(parts[part % std::size(parts)])[static_cast<uint8_t>(changes[1])] = changes[2];
  }
  read_ring({reinterpret_cast<const char*>(ring.get()), sizeof(Ring)}, job);
}

void read_any(std::string_view input) {
  Job job;
  if (input.starts_with('{') && input.find("verdict") != std::string_view::npos) {
    return render(reports::parse_result(input, [](const std::string& /*name*/) { return "{}"; }).result);
  }
  if (input.starts_with('{') || input.starts_with('\x80')) {
    read_flight_record(input, 0, job);
    read_flight_record(R"({"version": "2"})", 1, job);
    align_flight_records(job);
  } else {
    for (const int rank : {0, 1}) read_changed_ring(input, rank, job);
  }
  render(analyse(job, [](const std::string& module, uint64_t /*address*/) { return trace::Stack{{module}}; }));
}

}  // namespace
}  // namespace rankle::watch

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    rankle::watch::read_any({reinterpret_cast<const char*>(data), size});
  } catch (const rankle::trace::UsageError&) {
    // This is how bad input should end.
  }
  return 0;
}
