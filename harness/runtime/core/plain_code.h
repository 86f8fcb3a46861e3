// Code that was built without -fsanitize=thread, whose atomics rankle does not see.
#pragma once

namespace rankle::runtime {

// Declares it as unsearched, and for a proof lists its modules in the journal. Called where actors begin and end.
void note_plain_code();

}  // namespace rankle::runtime
