// Starting a thread under ThreadSanitizer.
//
// Its pthread_create waits on a futex until the new thread has registered itself. Here the new thread does that at
// once, within its parent's step, so that the search sees one spawn and one start, as in any other build.
#pragma once

#include "runtime/kernel/call.h"

namespace rankle::runtime::sanitizers {

// Called when pthread_create has made a thread. True if the handshake follows, and takes the step for the spawn.
bool expect_handshake(bool visible, uint64_t site);
// Whether the current thread runs only to register itself.
bool in_handshake();
// For a private futex wait or wake. True if it belonged to the handshake, and is done.
bool shake_hands(bool waits);

}  // namespace rankle::runtime::sanitizers
