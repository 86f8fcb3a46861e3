// A short cut for a long run that fails over a file. Where threads often wait for each other, an edit changes how many
// steps they take, and the rest of the script no longer fits. Their uses of a file can still be counted.
#pragma once

#include "explorer/replay.h"

namespace rankle::explorer {

// Where two actors took turns at a file late in the failing run, it gives the run without preemptions the same turn.
// Returns one that fails too, or else `failing`. Its error may be another: a file that is torn elsewhere gives other
// words.
Run stop_at_a_file(const Session& session, const Launch& launch, Worker& worker, const Run& failing);

}  // namespace rankle::explorer
