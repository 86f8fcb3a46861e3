// Whose code a Python frame runs, and what follows for the search.
#pragma once

#include "runtime/adapters/python/interpreter.h"

namespace rankle::runtime::python {

// The program itself came from `-c` or the standard input, so code without a file is the user's.
void note_program_without_file();

// Whether the frame is part of importing a library. Nothing that the user wrote runs inside it at the moment.
bool is_importing(Frame frame);
// Before a step. The current thread is not preempted while it imports.
void keep_quiet_in_import(Frame frame);

enum class Switch : uint8_t {
  kNever,
  kMinor,  // In a library function that the user's code called.
  kMajor,
};
// Whether the search switches threads where the frame stands.
Switch switch_at(Frame frame);

// Names that place across schedules.
uint64_t site_of(Frame frame);

}  // namespace rankle::runtime::python
