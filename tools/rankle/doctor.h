// The checks behind `rankle doctor`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rankle::tools {

enum class Health : uint8_t {
  kOk,
  kNote,     // Something is lost, and the rest works.
  kUnknown,  // A trial run was inconclusive.
  kProblem,
};

struct Diagnosis {
  Health health;
  std::string topic;
  std::string text;  // Unless all is well: what is lost, and what to try.
};

std::vector<Diagnosis> examine_machine();

// Reads the program's file and runs it for a few schedules. Without `gpus`, it gets some if it links CUDA.
std::vector<Diagnosis> examine_program(const std::vector<std::string>& argv, std::optional<uint32_t> gpus);

// Whether a short search keeps control of the program.
Diagnosis trial_run(const std::string& topic, const std::vector<std::string>& argv, uint32_t gpus);

// The path that a shell would run for `name`, or nothing.
std::optional<std::string> find_on_path(const std::string& name);

}  // namespace rankle::tools
