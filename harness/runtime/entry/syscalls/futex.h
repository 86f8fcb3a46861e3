#pragma once

namespace rankle::runtime {

// What the kernel does for a thread that exits: clears the word, and wakes who waits on it.
void clear_and_wake(int* word);

}  // namespace rankle::runtime
