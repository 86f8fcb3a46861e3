// One stack from the native frames and the interpreter's, in the order of the calls.

#include "runtime/adapters/python/gil.h"
#include "runtime/adapters/python/objects.h"
#include "runtime/core/hooks.h"

namespace rankle::runtime::python {
namespace {

world::TextId intern(const Object* text) {
  Text<1024> letters("");
  append_text(text, letters);
  return the_world().journal().intern(letters.view());
}

}  // namespace

bool merge_frames(std::span<const NativeFrame> native, Frames& frames) {
  Frame frame = Frame::innermost(live_thread_state());
  if (!frame) return last_traceback(frames);
  const auto add_python_frames_below = [&](uintptr_t stack) {
    for (; frame && frame.loop() < stack && !frames.full(); frame = frame.caller()) {
      frames.push_back({intern(frame.file()), intern(frame.function()), static_cast<uint64_t>(frame.line())});
    }
  };
  for (const NativeFrame& next : native) {
    add_python_frames_below(next.stack);
    // The interpreter's own functions say nothing that the Python frames do not, nor does what started it.
    if (!frame) break;
    if (!interpreter.holds(next.address) && !frames.full()) frames.push_back(to_raw_frame(next.address));
  }
  add_python_frames_below(UINTPTR_MAX);
  return true;
}

}  // namespace rankle::runtime::python
