#include <cstdlib>

#include "trace/schedule.h"

// What is accepted must be written, and read back the same.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace rankle::trace;
  std::string text;
  try {
    text = format_schedule(parse_schedule({reinterpret_cast<const char*>(data), size}));
  } catch (const UsageError&) {
    return 0;
  }
  if (format_schedule(parse_schedule(text)) != text) std::abort();
  return 0;
}
