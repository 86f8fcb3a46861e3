// Busy loops that take steps. Each must let the others run, and one that provably goes nowhere is a polling loop.
#pragma once

#include "runtime/kernel/call.h"

namespace rankle::runtime::spin {

constexpr uint32_t kLongestStreak = 2000;  // Steps in a row before an actor must let the others run.

// Called in each lap by an actor that has run for long. It waits until nothing else can run, or `object` is woken.
void give_way(const char* call, uint64_t site, ObjectId object = kNone);

// Called after each system call, since a loop may be made of those that take no step.
void note_call(const Syscall& call, long result);

}  // namespace rankle::runtime::spin
