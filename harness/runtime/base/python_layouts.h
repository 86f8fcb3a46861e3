// Where CPython's structures keep what the runtime and the watch recorder read.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rankle::runtime::python {

// Offsets, from the headers of one minor version. CPython keeps them for all of its patch releases, and
// tests/python/layout.c compares them with the headers of the installed ones. 0: this version has no such field.
struct Layout {
  uint16_t minor;
  uint16_t thread_frame;     // The innermost frame, if the thread state holds it.
  uint16_t thread_cframe;    // The C frame of the innermost evaluation loop.
  uint16_t cframe_frame;     // Its innermost frame.
  uint16_t cframe_previous;  // The C frame of the loop outside it.
  uint16_t eval_breaker;     // In the interpreter's state, where the request to drop the GIL follows it.
  uint16_t frame_code;
  uint16_t frame_previous;
  uint16_t frame_position;
  uint16_t frame_owner;
  uint16_t frame_locals;
  uint16_t code_file;  // Its name follows it.
  uint16_t code_first_line;
  uint16_t code_bytes;
  uint16_t ascii_text;
  uint16_t compact_text;
  uint16_t text_kind_bit;  // In a string's state. Its flags follow the three bits of the kind.
  uint16_t header;         // Of any object. It ends with the type.

  constexpr bool is_free_threaded() const { return header > 16; }
  constexpr size_t object_type() const { return header - 8; }
  constexpr size_t object_length() const { return header; }
  constexpr size_t text_state() const { return header + 16; }
};

// clang-format off
constexpr Layout kLayouts[] = {
    // minor  thread   cframe  breaker  frame                code           text        header
    {9,       24, 0,   0, 0,   0,       32, 24, 0, 0, 0,     104, 40, 0,    48, 72, 2,  16},  // Only what `watch` reads.
    {10,      24, 48,  0, 8,   68,      32, 24, 96, 0, 352,  104, 40, 0,    48, 72, 2,  16},
    {11,      0, 56,   8, 16,  100,     32, 48, 56, 69, 72,  112, 72, 184,  48, 72, 2,  16},
    {12,      0, 56,   0, 8,   368,     0, 8, 56, 70, 72,    112, 68, 192,  40, 56, 2,  16},
    {13,      72, 0,   0, 0,   0,       0, 8, 56, 70, 72,    112, 68, 200,  40, 56, 2,  16},
    {14,      72, 0,   0, 0,   0,       0, 8, 56, 74, 80,    112, 68, 208,  40, 56, 2,  16},
    {15,      72, 0,   0, 0,   0,       0, 8, 56, 74, 80,    112, 68, 208,  40, 56, 2,  16},
    {13,      72, 0,   0, 0,   0,       0, 8, 56, 70, 72,    128, 84, 216,  56, 72, 2,  32},
    {14,      72, 0,   0, 0,   0,       0, 8, 56, 78, 80,    128, 84, 232,  56, 72, 8,  32},
};
// clang-format on

constexpr uint16_t kFirstControlled = 10;

// The same in all of them.
constexpr size_t kThreadPrevious = 0;
constexpr size_t kThreadNext = 8;
constexpr size_t kThreadInterpreter = 16;
constexpr size_t kThreadEvalBreaker = 24;  // From 3.13, where its lowest bit asks to drop the GIL.
constexpr uint8_t kOwnedByNativeCode = 3;  // And above. From 3.12, each evaluation loop starts with such a frame.

}  // namespace rankle::runtime::python
