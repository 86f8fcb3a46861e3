// Turning what a detailed run left in its world into a finding that a person can read.
#pragma once

#include "explorer/worker.h"
#include "trace/finding.h"

namespace rankle::explorer {

// Everything but the summary, the schedule's path and the critical pair.
trace::Finding read_finding(const Worker& worker, const Run& run);

// One line that says what happened. `given` is what the runtime said, if anything.
std::string summarize(const trace::Finding& finding, const world::World& world, const std::string& given);

// Whether the output is that of a test framework whose filter matched nothing.
bool says_no_test_ran(std::string_view output);

// " at file:line" for the innermost frame of the program's own code, or nothing.
std::string place_of(const trace::Finding& finding, trace::StackId stack);

// What any schedule of this world has left unsearched.
std::vector<trace::Gap> unsearched_in(const world::World& world);

}  // namespace rankle::explorer
