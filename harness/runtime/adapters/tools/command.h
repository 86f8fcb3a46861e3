// The command line of a build tool, and what its name says about it.
#pragma once

#include <string_view>

namespace rankle::runtime::tools {

struct Command {
  const char* path;
  char* const* argv;
  char* const* envp;

  std::string_view name() const;
  // Whether it is more than a compiler, and so may decide what to do from modification times.
  bool compares_times() const;
  // Whether it only asks about the tool, as `--version` does.
  bool is_query() const;
  bool reads_input() const;
  bool names_descriptors() const;
  bool names_descriptor(int fd) const;
};

// Whether --tool names it.
bool is_named_by_user(std::string_view path);
// Whether a build may well run this program: it is a build tool, a part of one, or one of the system's utilities.
bool belongs_to_build(std::string_view path);

}  // namespace rankle::runtime::tools
