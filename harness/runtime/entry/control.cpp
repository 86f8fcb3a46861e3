#include "runtime/entry/control.h"

#include "runtime/base/real.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/lifetime.h"

namespace rankle::runtime {
namespace {

// Pairs of points: the second waits for the first.
using Orders = trace::FixedVector<std::pair<ObjectId, ObjectId>, 256>;

Orders& orders() { return the_world().heap().root<Orders>(world::Tenant::kPoints); }

ObjectId point_named(const char* name) {
  const ObjectId point = the_world().object(ObjectKind::kOther, kNone, trace::hash_text(name) | 1);
  the_world().label(point, Text("point ", name));
  return point;
}

}  // namespace

RANKLE_ENTRY void rankle_name_actor(const char* name) {
  if (in_control()) the_world().me().name = the_world().journal().intern(name);
}

RANKLE_ENTRY void rankle_point(const char* name) {
  if (!in_control()) return;
  auto& world = the_world();
  const ObjectId point = point_named(name);
  step({.kind = OpKind::kPoint, .object = point, .site = RANKLE_SITE}, "reach");
  for (const auto& [first, then] : orders()) {
    if (then != point) continue;
    world.touch(first, Access::kRead);
    while (!world.file(first).written) wait({.call = "reach", .object = first, .site = RANKLE_SITE});
  }
  world.file(point).written = true;
  if (world.wake_all(point) > 0) world.note_progress();
}

RANKLE_ENTRY void rankle_order(const char* first, const char* then) {
  if (!in_control()) return;
  if (orders().full()) refuse("a test may force at most 256 orders");
  orders().push_back({point_named(first), point_named(then)});
}

RANKLE_ENTRY void rankle_end_schedule(int status) {
  if (in_control()) exit_with_status(status, RANKLE_SITE);
}

}  // namespace rankle::runtime
