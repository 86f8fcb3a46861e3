#include "explorer/exhaust.h"

namespace rankle::explorer {

Exhaustion exhaust(Runner&, std::optional<uint32_t>, const std::function<bool(const Run&)>&) {
  throw trace::UsageError("exhaustive search is not written yet");
}

}  // namespace rankle::explorer
