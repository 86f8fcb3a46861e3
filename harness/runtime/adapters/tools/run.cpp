// A build tool as the schedule sees it: a step, a long wait, and then all of its effects at once.

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/adapters/tools/cache.h"
#include "runtime/core/hooks.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/entry/syscalls/notifications.h"

namespace rankle::runtime::tools {
namespace {

constexpr Nanos kBuildTime = 2 * trace::kSecond;
constexpr Nanos kQuickBuildTime = 10 * trace::kMillisecond;

// The tool cannot wait for the program, so all of its input is gathered first.
void gather_input(int fd, Buffer& input) {
  if (descriptor(fd).kind != DescriptorKind::kChannel) {
    input.read_from(fd);
    return;
  }
  ucontext_t no_registers{};
  char chunk[4096];
  for (;;) {
    const long size = receive_from_channel({SYS_read, {fd, to_register(chunk), sizeof chunk}, &no_registers});
    if (size <= 0) return;
    input.append({chunk, static_cast<size_t>(size)});
  }
}

// A pipe that the command line names, as in `cc -x c <(generate)`, becomes a file for the tool. The world still has the
// pipe under that number.
void swap_pipes_for_files(const Command& command) {
  for (int fd = STDERR_FILENO + 1; fd < descriptor_limit(); ++fd) {
    if (channel_of<os::Pipe>(fd) == nullptr || !command.names_descriptor(fd)) continue;
    Buffer input;
    if (description(fd)->reads()) gather_input(fd, input);
    const File file(sys(SYS_memfd_create, "rankle-pipe", 0));
    file.write(input.view());
    sys(SYS_lseek, file.fd(), 0, SEEK_SET);
    sys(SYS_dup2, file.fd(), fd);
  }
}

bool has_one_stream() {
  struct stat output {};
  struct stat errors {};
  return sys(SYS_fstat, STDOUT_FILENO, &output) == 0 && sys(SYS_fstat, STDERR_FILENO, &errors) == 0 &&
         output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

void take_time(const Command& command) {
  world::World& world = the_world();
  if (command.is_query() || (!world.builds_are_quick() && world.choose(trace::ChoiceKind::kToolSpeed, 2) == 1)) return;
  const Nanos end = world.now() + (world.builds_are_quick() ? kQuickBuildTime : kBuildTime);
  const auto describe = [&](WaitReport& report) { report.what << command.name() << " to finish"; };
  while (world.now() < end) {
    wait({.call = "build", .deadline = end, .timer = world::Timer::kWork, .describe = describe});
  }
}

void describe_step(const Command& command) {
  if (!the_world().settings().detailed) return;
  Text<160> words(command.name());
  for (int i = 1; command.argv[0] != nullptr && command.argv[i] != nullptr; ++i) words << " " << command.argv[i];
  detail(words);
}

// The tool's temporary files, whose names do not repeat, are neither there before it nor after it.
void touch_files(const Record& record) {
  for (const Record::Entry& entry : record.entries()) {
    if (entry.changed) {
      note_file_changed(record.path(entry));
      for (const uint32_t event : {IN_CREATE, IN_MODIFY, IN_CLOSE_WRITE}) tell_watches(record.path(entry), event);
    } else if (!entry.written) {
      note_file_read(record.path(entry));
    }
  }
}

void declare_uncontrolled(const Command& command, const Record& record) {
  if (command.is_query()) return;
  const bool is_known = belongs_to_build(command.path) && !is_named_by_user(command.path);
  const bool is_harmless =
      is_known || (the_world().me().quiet > 0 && !is_named_by_user(command.path));  // A library's helper.
  note_unsearched(Text(command.name(), " ran uncontrolled, as one step."),
                  is_harmless ? Risk::kHarmless : Risk::kCouldHideBug);
  for (const Record::Entry& entry : record.entries()) {
    const std::string_view path = record.path(entry);
    if (!is_known || !command.compares_times() || !entry.executed || belongs_to_build(path)) continue;
    note_unsearched(Text<1024>(command.name(), " ran ", path, ", which was not controlled either."),
                    Risk::kCouldHideBug);
    the_world().note_build_ran_program();
  }
}

void pass_on(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const long count = write_as_program(fd, bytes);
    if (count <= 0) return;
    bytes.remove_prefix(count);
  }
}

void pass_on_to_pipes(const Command& command) {
  for (int fd = STDERR_FILENO + 1; fd < descriptor_limit(); ++fd) {
    if (channel_of<os::Pipe>(fd) == nullptr || !command.names_descriptor(fd) || description(fd)->reads()) continue;
    Buffer output;
    sys(SYS_lseek, fd, 0, SEEK_SET);
    output.read_from(fd);
    pass_on(fd, output.view());
  }
}

}  // namespace

int run_build_tool(const char* path, char* const* argv, char* const* envp) {
  const Command command{path, argv, envp};
  Buffer input;
  if (command.reads_input()) gather_input(STDIN_FILENO, input);
  swap_pipes_for_files(command);
  step({.kind = OpKind::kTool, .site = trace::hash_text(command.name())}, "build");
  describe_step(command);
  take_time(command);

  Record record;
  const uint64_t all = ~uint64_t{0};
  uint64_t mask = 0;
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
  run_or_replay({command, input.view(), has_one_stream()}, record);
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);

  touch_files(record);
  declare_uncontrolled(command, record);
  the_world().note_progress();
  pass_on(STDOUT_FILENO, record.output());
  pass_on(STDERR_FILENO, record.errors());
  pass_on_to_pipes(command);
  return record.status();
}

}  // namespace rankle::runtime::tools
