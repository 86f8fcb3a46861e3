// What a process asks of the explorer in the middle of a step.
#include <linux/futex.h>

#include "runtime/base/syscall.h"
#include "runtime/core/steps.h"

namespace rankle::runtime {

Adapter ask_for_pytorch_adapter(const char* library) {
  protocol::Station& station = shared().station;
  protocol::AdapterRequest& request = station.adapter;
  request.text[std::string_view(library).copy(request.text, sizeof request.text - 1)] = '\0';
  request.pending = 1;
  sys(SYS_futex, &station.report, FUTEX_WAKE, 1);
  while (request.pending != 0) sys(SYS_futex, &request.pending, FUTEX_WAIT, 1, nullptr);
  return request.built ? Adapter{.path = request.text} : Adapter{.error = request.text};
}

}  // namespace rankle::runtime
