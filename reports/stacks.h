// Stacks as a reader wants them: the program's own frames in full, and the libraries' folded.
#pragma once

#include <string>
#include <vector>

#include "trace/finding.h"

namespace rankle::reports {

struct StackLine {
  std::string text;    // "load at src/loader.cpp:41", or "... 3 frames in libc.so.6"
  std::string source;  // Without its indentation. May be empty.
  bool folded = false;
};

std::vector<StackLine> fold(const trace::Stack& stack);

// The frame to name when there is room for one: the innermost of the program's own. Null if none would help.
const trace::Frame* main_frame(const trace::Stack& stack);

// A line that the user wrote, and not one of an installed package.
bool is_users(const trace::Frame& frame);
const trace::Frame* user_frame(const trace::Stack& stack);  // The innermost of those, or null.

// A long C++ name loses what is inside its brackets, which is where templates and parameters grow.
std::string short_function(const std::string& name);

// Whether a reader would see no difference.
bool same_places(const trace::Stack& a, const trace::Stack& b);

std::string frame_text(const trace::Frame& frame);
std::string short_place(const trace::Frame& frame);  // "loader.cpp:41"
std::string source_of(const trace::Frame& frame);

}  // namespace rankle::reports
