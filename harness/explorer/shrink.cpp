#include "explorer/shrink.h"

namespace rankle::explorer {

Shrunk shrink(Runner&, const Run& failing) { return {failing, std::nullopt}; }

}  // namespace rankle::explorer
