// Why two runs of one schedule differ.
#pragma once

#include "explorer/worker.h"

namespace rankle::explorer {

// Runs the choices twice, and says where the two runs part and what may have caused it.
std::string explain_divergence(const Session& session, Launch launch, const trace::Choices& choices);

}  // namespace rankle::explorer
