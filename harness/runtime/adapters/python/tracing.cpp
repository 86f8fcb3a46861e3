#include "runtime/adapters/python/tracing.h"

#include <utility>

namespace rankle::runtime::python {
namespace {

// Of 3.11.
constexpr size_t kProfileFunction = 64;
constexpr size_t kTraceFunction = 72;
constexpr uint8_t kResumeQuick = 150;
constexpr uint8_t kResume = 151;

using Tracer = int (*)(Object* self, Object* frame, int event, Object* argument);

const void* last_entering;  // The frame.
Tracer* borrowed;
Tracer original;
void (*renew_request)();

int stand_in(Object* self, Object* frame, int event, Object* argument) {
  *borrowed = original;
  renew_request();
  return original(self, frame, event, argument);
}

}  // namespace

bool renew_after_entry(const ThreadState* thread, void (*renew)()) {
  const Layout& layout = *interpreter.layout;
  if (layout.minor != 11) return false;
  const void* cframe = field<void*>(thread, layout.thread_cframe);
  const void* frame = field<void*>(cframe, layout.cframe_frame);
  const bool traced = frame != nullptr && field<uint8_t>(cframe, 0) != 0;
  const uint8_t opcode = traced ? *field<uint8_t*>(frame, layout.frame_position) : 0;
  const bool entering = opcode == kResume || opcode == kResumeQuick;
  if (std::exchange(last_entering, entering ? frame : nullptr) != frame || !entering) return false;

  last_entering = nullptr;
  borrowed =
      &field<Tracer>(thread, field<Tracer>(thread, kTraceFunction) != nullptr ? kTraceFunction : kProfileFunction);
  if (*borrowed == nullptr) return false;
  if (*borrowed != stand_in) original = std::exchange(*borrowed, stand_in);
  renew_request = renew;
  return true;
}

}  // namespace rankle::runtime::python
