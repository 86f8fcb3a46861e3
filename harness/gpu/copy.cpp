#include "gpu/copy.h"

#include <algorithm>
#include <cstring>

#include "gpu/access.h"
#include "gpu/capture.h"
#include "gpu/wait.h"

namespace rankle::gpu {
namespace {

constexpr uint64_t kLargestStagedCopy = 64 << 10;
constexpr uint64_t kHostBytesPerNanosecond = 25;
constexpr uint64_t kDeviceBytesPerNanosecond = 1000;

// One end of a copy. Null for pageable memory.
using Side = AllocationPtr;

bool on_host(const Side& side) { return side == nullptr || side->on_host(); }
bool host_sees(const Side& side) { return side == nullptr || side->kind != MemoryKind::kDevice; }
uint64_t bytes_in(const Extent& extent) { return extent.width * extent.height * extent.depth; }

Range row_of(const Place& place, const Extent& extent, uint64_t row) {
  const uint64_t begin =
      place.address + row / extent.height * place.layer_pitch + row % extent.height * place.row_pitch;
  return {begin, begin + extent.width};
}

cudaError_t find_side(const Place& place, const Extent& extent, bool must_be_device, Side& side) {
  if (place.address == 0) return cudaErrorInvalidValue;
  if (extent.height > 1 && place.row_pitch < extent.width) return cudaErrorInvalidPitchValue;
  const uint64_t end = row_of(place, extent, extent.height * extent.depth - 1).end;
  side = memory().near(place.address);
  if (side == nullptr && !memory().owns(place.address)) return must_be_device ? cudaErrorInvalidValue : cudaSuccess;
  const bool fits = side != nullptr && end <= side->range.end && end > place.address;
  // Memory that lives in stream order is checked when the stream gets there.
  if (fits && (side->live || side->stream_ordered)) return cudaSuccess;
  if (side != nullptr && side->kind == MemoryKind::kRegistered) return cudaErrorInvalidValue;
  report_bad_address(here(), text(thread().origin.call, " is given ", end - place.address, " bytes"), place.address);
}

cudaError_t find_sides(const Copy& what, Side& to, Side& from) {
  if (static_cast<unsigned>(what.kind) > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  const bool between_devices = what.kind == cudaMemcpyDeviceToDevice;
  RANKLE_TRY(find_side(what.to, what.extent, between_devices || what.kind == cudaMemcpyHostToDevice, to));
  return find_side(what.from, what.extent, between_devices || what.kind == cudaMemcpyDeviceToHost, from);
}

void note_user(const Side& side, Context& context) {
  if (side == nullptr) return;
  if (side->context != &context) platform::touch(side->context->topic, Access::kRead);
  if (host_sees(side) && std::count(side->users.begin(), side->users.end(), &context) == 0)
    side->users.push_back(&context);
}

Range span_of(const Place& place, const Extent& extent) {
  return {place.address, row_of(place, extent, extent.height * extent.depth - 1).end};
}

Task copy_task(const Copy& what, const Side& to, const Side& from) {
  const uint64_t speed = on_host(to) || on_host(from) ? kHostBytesPerNanosecond : kDeviceBytesPerNanosecond;
  Task task{here(), cudaGraphNodeTypeMemcpy, [what, speed, sees_to = !!to, sees_from = !!from](Work& work) {
              for (uint64_t row = 0; row < what.extent.height * what.extent.depth; ++row) {
                const Range source = row_of(what.from, what.extent, row);
                const Range target = row_of(what.to, what.extent, row);
                if (sees_from) access(work, source, Use::kRead);
                if (sees_to) access(work, target, Use::kWrite);
                std::memmove(bytes_at(target.begin), bytes_at(source.begin), what.extent.width);
              }
              work.time += static_cast<Nanos>(bytes_in(what.extent) / speed);
            }};
  if (to != nullptr && host_sees(to)) task.reach.push_back({span_of(what.to, what.extent), true});
  if (from != nullptr && host_sees(from)) task.reach.push_back({span_of(what.from, what.extent)});
  return task;
}

// Takes the bytes of a pageable source now.
Task staged_copy_task(Copy what, const Side& to) {
  const Extent& extent = what.extent;
  const std::shared_ptr<std::byte[]> staged(new std::byte[bytes_in(extent)]);
  for (uint64_t row = 0; row < extent.height * extent.depth; ++row) {
    std::memcpy(staged.get() + row * extent.width, bytes_at(row_of(what.from, extent, row).begin), extent.width);
  }
  what.from = {address_of(staged.get()), extent.width, extent.width * extent.height};
  Task task = copy_task(what, to, nullptr);
  task.run = [staged, run = std::move(task.run)](Work& work) { run(work); };
  return task;
}

void fill_row(Range row, const Fill& what, bool may_discard) {
  if (what.value_bytes > 1 && what.value != 0) {
    for (uint64_t at = row.begin; at < row.end; at += what.value_bytes)
      std::memcpy(bytes_at(at), &what.value, what.value_bytes);
    return;
  }
  // Zeroes need no memory.
  const Range pages{(row.begin + kPageBytes - 1) / kPageBytes * kPageBytes, row.end / kPageBytes * kPageBytes};
  if (may_discard && what.value == 0 && pages.begin + 16 * kPageBytes <= pages.end) {
    platform::discard(pages.begin, pages.end - pages.begin);
    std::memset(bytes_at(pages.end), 0, row.end - pages.end);
    row.end = pages.begin;
  }
  std::memset(bytes_at(row.begin), static_cast<int>(what.value), row.end - row.begin);
}

}  // namespace

cudaError_t copy(const Copy& what, Stream& stream, bool asynchronous) {
  if (bytes_in(what.extent) == 0) return cudaSuccess;
  Side to;
  Side from;
  RANKLE_TRY(find_sides(what, to, from));
  const bool stages = from == nullptr && !host_sees(to);
  const bool pageable = to == nullptr || (from == nullptr && !stages);
  const bool blocks =
      pageable || (on_host(to) && on_host(from)) || (!asynchronous && !stages && (host_sees(to) || host_sees(from)));
  RANKLE_TRY(approach(stream, asynchronous));
  note_user(to, *stream.context);
  note_user(from, *stream.context);
  if (stream.capture != nullptr) {
    if (!asynchronous) return check_not_captured(stream);
    place(stream, copy_task(what, to, from));
  } else if (stages) {
    if (!asynchronous || bytes_in(what.extent) > kLargestStagedCopy) wait_for(frontier(stream));
    enqueue(stream, staged_copy_task(what, to));
  } else {
    const WorkPtr work = enqueue(stream, copy_task(what, to, from));
    if (blocks) wait_for({{work}});
  }
  return process().sticky_error;
}

cudaError_t fill(const Fill& what, Stream& stream, bool asynchronous) {
  if (bytes_in(what.extent) == 0) return cudaSuccess;
  Task task;
  RANKLE_TRY(make_task(what, task));
  const Side to = memory().near(what.to.address);
  RANKLE_TRY(approach(stream, asynchronous));
  if (!asynchronous) RANKLE_TRY(check_not_captured(stream));
  note_user(to, *stream.context);
  place(stream, std::move(task));
  if (!asynchronous && host_sees(to)) wait_for({{stream.tail}});
  return cudaSuccess;
}

cudaError_t copy_between(const Copy& what, Stream& stream, Context& to, Context& from) {
  if (bytes_in(what.extent) == 0) return cudaSuccess;
  Task task;
  RANKLE_TRY(make_task(what, task));
  RANKLE_TRY(approach(stream));
  RANKLE_TRY(check_not_captured(stream));
  Context* const contexts[] = {stream.context, &to, &from};
  std::vector<Edge> edges;
  for (Context* context : contexts) add_everything(*context, edges);
  const WorkPtr work = enqueue(stream, std::move(task), edges);
  for (Context* context : contexts) context->barrier = work;
  return cudaSuccess;
}

cudaError_t make_task(const Copy& what, Task& task) {
  Side to;
  Side from;
  if (bytes_in(what.extent) == 0) return cudaErrorInvalidValue;
  RANKLE_TRY(find_sides(what, to, from));
  task = copy_task(what, to, from);
  return cudaSuccess;
}

cudaError_t make_task(const Fill& what, Task& task) {
  Side to;
  if (bytes_in(what.extent) == 0 || what.to.address % what.value_bytes != 0) return cudaErrorInvalidValue;
  RANKLE_TRY(find_side(what.to, what.extent, true, to));
  task = {here(), cudaGraphNodeTypeMemset, [what, to](Work& work) {
            const bool is_ours = to->kind != MemoryKind::kRegistered && !to->has_shared_pages;
            for (uint64_t row = 0; row < what.extent.height * what.extent.depth; ++row) {
              const Range target = row_of(what.to, what.extent, row);
              access(work, target, Use::kWrite);
              fill_row(target, what, is_ours);
            }
            work.time += static_cast<Nanos>(bytes_in(what.extent) / kDeviceBytesPerNanosecond);
          }};
  if (host_sees(to)) task.reach.push_back({span_of(what.to, what.extent), true});
  return cudaSuccess;
}

}  // namespace rankle::gpu
