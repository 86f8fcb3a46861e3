// Part of rankle/gtest.h: starts `rankle run` on the current test.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

// rankle_add_tests defines this as the command of the package that CMake found.
#ifndef RANKLE_COMMAND
#define RANKLE_COMMAND "rankle"
#endif

namespace rankle::gtest_detail {

inline std::string read_and_close(int fd) {
  std::string text;
  char chunk[4096];
  for (ssize_t size = 0; (size = read(fd, chunk, sizeof chunk)) > 0 || (size < 0 && errno == EINTR);) {
    if (size > 0) text.append(chunk, static_cast<size_t>(size));
  }
  close(fd);
  return text;
}

struct Search {
  int status = 2;  // Of `rankle run`.
  std::string output;
  std::string folder;

  // Quotes inside JSON strings are escaped, so the program's own output cannot imitate the field.
  bool found(const std::string& kind) const {
    if (status != 1) return false;
    std::string json = read_and_close(open((folder + "/result.json").c_str(), O_RDONLY | O_CLOEXEC));
    json.erase(std::remove(json.begin(), json.end(), ' '), json.end());
    return json.find("\"kind\":\"" + kind + "\"") != std::string::npos;
  }
};

inline std::string variable_or(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

// GoogleTest's settings are for this process. With its shard, the inner one could run no test at all, and pass.
inline std::vector<char*> environment_for_search() {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto is = [&](const char* prefix) { return std::strncmp(*entry, prefix, std::strlen(prefix)) == 0; };
    if (!is("GTEST_") && !is("XML_OUTPUT_FILE=") && !is("TEST_PREMATURE_EXIT_FILE=")) kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

inline void run_to_end(std::vector<std::string> command, Search& search) {
  std::vector<char*> arguments(command.size() + 1);
  std::transform(command.begin(), command.end(), arguments.begin(), [](std::string& word) { return word.data(); });
  int ends[2] = {-1, -1};
  pid_t child = 0;
  int error = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
  if (error == 0) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environment_for_search().data());
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    search.output = read_and_close(ends[0]);
  }
  if (error != 0) {
    search.output = "Cannot start " + command[0] + ": " + std::strerror(error) + ". Set RANKLE to the command's path.";
    return;
  }
  int status = 0;
  pid_t ended = 0;
  while ((ended = waitpid(child, &status, 0)) < 0 && errno == EINTR) continue;
  if (ended == child && WIFEXITED(status)) search.status = WEXITSTATUS(status);
}

inline Search search_current_test(const std::string& options) {
  Search search;
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  if (test == nullptr) return {2, "Only a test can explore a body.", ""};
  const std::string name = std::string(test->test_suite_name()) + "." + test->name();
  search.folder = variable_or("RANKLE_OUT", "rankle-out") + "/" + name;
  // CTest runs a test in another folder than the one in which its output is read.
  if (search.folder[0] != '/') search.folder = std::filesystem::current_path().string() + "/" + search.folder;

  // The inner run ends with the first body, so a second one would pass without ever running.
  const testing::TestResult& so_far = *test->result();
  for (int index = 0; index < so_far.test_property_count(); ++index) {
    if (std::strcmp(so_far.GetTestProperty(index).key(), "rankle_out") == 0) {
      return {2, "A test can explore one body only. Give each its own test.", ""};
    }
  }
  testing::Test::RecordProperty("rankle_out", search.folder);

  char self[PATH_MAX] = {};
  if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) return {2, "Cannot read /proc/self/exe.", ""};
  const auto run = [&](std::vector<std::string> command) {
    command.insert(command.begin(), variable_or("RANKLE", RANKLE_COMMAND));
    command.insert(command.end(), {"--", self, "--gtest_filter=" + name, "--gtest_also_run_disabled_tests"});
    run_to_end(std::move(command), search);
  };
  std::vector<std::string> command = {"run", "--out", search.folder};
  std::istringstream words(options);
  for (std::string word; words >> word;) {
    constexpr std::string_view kKept = "--kept=";
    if (word.rfind(kKept, 0) != 0) {
      command.push_back(word);
      continue;
    }
    run({"replay", "--out", search.folder, "--as-guide", word.substr(kKept.size())});
    if (search.status == 1 || search.status == 2) return search;
  }
  run(std::move(command));
  return search;
}

}  // namespace rankle::gtest_detail
