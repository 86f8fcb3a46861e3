#pragma once

#include "runtime/adapters/python/interpreter.h"

namespace rankle::runtime::python {

// clang-format off
constexpr Layout kLayouts[] = {
    // minor  thread   cframe  breaker  frame                code           text
    {10,      24, 48,  0, 8,   68,      32, 24, 96, 0, 352,  104, 40, 0,    48, 72},
    {11,      0, 56,   8, 16,  100,     32, 48, 56, 69, 72,  112, 72, 184,  48, 72},
    {12,      0, 56,   0, 8,   368,     0, 8, 56, 70, 72,    112, 68, 192,  40, 56},
    {13,      72, 0,   0, 0,   0,       0, 8, 56, 70, 72,    112, 68, 200,  40, 56},
    {14,      72, 0,   0, 0,   0,       0, 8, 56, 74, 80,    112, 68, 208,  40, 56},
};
// clang-format on

// The same in all of them.
constexpr size_t kThreadPrevious = 0;
constexpr size_t kThreadNext = 8;
constexpr size_t kThreadInterpreter = 16;
constexpr size_t kThreadEvalBreaker = 24;  // From 3.13, where its lowest bit asks to drop the GIL.
constexpr size_t kTextLength = 16;
constexpr size_t kTextState = 32;
constexpr uint8_t kOwnedByNativeCode = 3;  // And above. From 3.12, each evaluation loop starts with such a frame.

}  // namespace rankle::runtime::python
