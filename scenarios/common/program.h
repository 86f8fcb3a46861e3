// What every scenario's main() needs.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace scenarios {

using Arguments = std::vector<std::string>;

// Runs `body` and returns the exit status: 1 with the message if it throws, and 2 with `usage` if it throws
// std::invalid_argument or has no arguments.
int run_program(int argc, char** argv, const char* usage, const std::function<void(const Arguments&)>& body);

// The whole number at `index`, at least 1, or `fallback` if there are fewer arguments.
int count_argument(const Arguments& arguments, size_t index, int fallback);

// A variable that torchrun and `rankle run --ranks` set, such as RANK, or `fallback`.
int launcher_variable(const char* name, int fallback);

// 0, 1 ... count - 1.
std::vector<int> first_devices(int count);

// Throws std::runtime_error("expected " + expectation) unless `holds`.
void require(bool holds, const std::string& expectation);

}  // namespace scenarios
