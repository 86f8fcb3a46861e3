#pragma once

// What rankle's other libraries in the program may call.
#define RANKLE_EXPORT __attribute__((visibility("default")))
