// Which processors a tool's threads run on.
#pragma once

#include <cstdint>

namespace rankle::runtime::tools {

// 0 is the caller.
void allow_all_processors(long thread);

// Each observed call wakes the observer and then the tool, and to wake another processor costs many times the call. GCC
// makes half a million of them for PyTorch's headers. So a thread that makes many in a row joins the observer on its
// processor, until another thread shows that there is more to run.
class Companion {
 public:
  void on_stop(long thread, int event);

 private:
  long last_ = 0;
  uint32_t stops_ = 0;
};

}  // namespace rankle::runtime::tools
