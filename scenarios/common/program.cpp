#include "scenarios/common/program.h"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <stdexcept>

namespace scenarios {
namespace {

int parse_number(const std::string& text, int least) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least) {
    throw std::invalid_argument("'" + text + "' is not a whole number of at least " + std::to_string(least));
  }
  return number;
}

}  // namespace

int run_program(int argc, char** argv, const char* usage, const std::function<void(const Arguments&)>& body) {
  try {
    if (argc < 2) throw std::invalid_argument("arguments are missing");
    body(Arguments(argv + 1, argv + argc));
    return 0;
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "%s\nusage: %s\n", error.what(), usage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

int count_argument(const Arguments& arguments, size_t index, int fallback) {
  return index < arguments.size() ? parse_number(arguments[index], 1) : fallback;
}

int launcher_variable(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? parse_number(value, 0) : fallback;
}

std::vector<int> first_devices(int count) {
  std::vector<int> devices(count);
  std::iota(devices.begin(), devices.end(), 0);
  return devices;
}

void require(bool holds, const std::string& expectation) {
  if (!holds) throw std::runtime_error("expected " + expectation);
}

}  // namespace scenarios
