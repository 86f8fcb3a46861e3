#include "explorer/keeper.h"
#include "explorer/scratch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "explorer/sanitizer.h"
#include "protocol/station.h"

namespace rankle::explorer {
namespace {

// One path in every worker and every replay, so that nothing that the program derives from it differs.
constexpr const char* kMountPoint = "/tmp/rankle-scratch";
constexpr const char* kPrivateMountPoint = "/tmp/rankle-private";
// The scratch folder is a mount of this one in the private folder, so that one attic serves both.
constexpr std::string_view kScratchInPrivate = "/scratch";
constexpr int kLifelineFd = 3;

bool write_to(const char* path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

bool enter_user_namespace() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_to("/proc/self/setgroups", "deny") &&
         write_to("/proc/self/uid_map", fmt::format("{0} {0} 1", user)) &&
         write_to("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
}

bool make_private_folders(const std::string& folder) {
  const auto make = [&](std::string_view name) { return mkdir((folder + std::string(name)).c_str(), 0777) == 0; };
  return make(world::kPrivateTree) && make(world::kPrivateCopies) && make(world::kAttic);
}

bool mount_scratch() {
  for (const char* point : {kMountPoint, kPrivateMountPoint}) {
    struct stat info {};
    mkdir(point, 0755);
    if (lstat(point, &info) != 0 || !S_ISDIR(info.st_mode)) return false;
  }
  if (unshare(CLONE_NEWNS) != 0 && !enter_user_namespace()) return false;
  const std::string scratch = kPrivateMountPoint + std::string(kScratchInPrivate);
  return mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("rankle", kPrivateMountPoint, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755") == 0 &&
         make_private_folders(kPrivateMountPoint) && mkdir(scratch.c_str(), 0700) == 0 &&
         mount(scratch.c_str(), kMountPoint, nullptr, MS_BIND, nullptr) == 0;
}

// A user namespace that cannot be set up cannot be left either, so a child tries first.
bool namespaces_work() {
  if (getenv("RANKLE_NO_NAMESPACES") != nullptr) return false;
  const pid_t child = fork();
  if (child == 0) _exit(mount_scratch() ? 0 : 1);
  int status = 1;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

// Linux puts these strings, and pointers to them, at the top of the stack, and aligns each part to 16 bytes. Padded,
// they take the same room on most machines, so that stack addresses repeat.
void pad(const Program& program, std::vector<std::string>& entries) {
  constexpr size_t kRoom = 32 << 10;
  if ((program.command.argv.size() + entries.size()) % 2 != 0) entries.emplace_back("RANKLE_PADDING_TOO=");
  entries.emplace_back("RANKLE_PADDING=");
  size_t taken = program.path.size();
  for (const std::string& word : program.command.argv) taken += word.size() + 1 + sizeof(char*);
  for (const std::string& entry : entries) taken += entry.size() + 1 + sizeof(char*);
  entries.back().append(kRoom - taken % kRoom, '.');
}

[[noreturn]] void become_rank(const KeeperPlan& plan, uint32_t rank) {
  Environment environment = plan.program.environment;
  environment["RANK"] = environment["LOCAL_RANK"] = std::to_string(rank);
  environment["TMPDIR"] = environment["XDG_CACHE_HOME"] = plan.shared.world.settings().scratch;
  environment["TRITON_HOME"] = environment["TMPDIR"];  // Its cache ignores XDG_CACHE_HOME.
  environment["PWD"] = plan.program.command.directory;
  std::vector<std::string> entries;
  for (const auto& [name, value] : environment) entries.push_back(fmt::format("{}={}", name, value));
  pad(plan.program, entries);
  const auto pointers = [](const std::vector<std::string>& strings) {
    std::vector<char*> list;
    list.reserve(strings.size() + 1);
    for (const std::string& string : strings) list.push_back(const_cast<char*>(string.c_str()));
    list.push_back(nullptr);
    return list;
  };

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(kLifelineFd);
  sigset_t nudge;  // Blocked until the runtime has a handler for it.
  sigemptyset(&nudge);
  sigaddset(&nudge, protocol::kNudgeSignal);
  sigprocmask(SIG_SETMASK, &nudge, nullptr);
  plan.shared.world.note_real_pid(rank, getpid());  // Nudges come from now on.
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  execve(plan.program.path.c_str(), pointers(plan.program.command.argv).data(), pointers(entries).data());
  dprintf(STDERR_FILENO, "%s\n", std::strerror(errno));
  _exit(127);
}

int make_parcel_socket() {
  const int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
  sockaddr_un name{.sun_family = AF_UNIX};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  // Binding no name picks a free one. Once it is connected, no other socket can send to it.
  if (bind(fd, address, sizeof name.sun_family) != 0 || getsockname(fd, address, &size) != 0 ||
      connect(fd, address, size) != 0)
    fail_to("create a socket");
  return fd;
}

void arrange_descriptors(const KeeperPlan& plan, int lifeline) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min<rlim_t>(std::max<rlim_t>(files.rlim_cur, 4096), std::min<rlim_t>(files.rlim_max, 65536));
  setrlimit(RLIMIT_NOFILE, &files);
  const std::pair<int, int> moves[] = {{plan.shared_fd, protocol::kSharedFd},
                                       {plan.knowledge_fd, protocol::kKnowledgeFd},
                                       {make_parcel_socket(), protocol::kParcelFd},
                                       {plan.output_fd, STDOUT_FILENO},
                                       {plan.output_fd, STDERR_FILENO},
                                       {lifeline, kLifelineFd},
                                       {open("/dev/null", O_RDONLY), STDIN_FILENO}};
  std::vector<int> copies;  // Above every target but the high ones, so that no move overwrites a source.
  for (const auto& move : moves) copies.push_back(fcntl(move.first, F_DUPFD, 900));
  for (size_t i = 0; i < copies.size(); ++i) dup2(copies[i], moves[i].second);
  if (close_range(kLifelineFd + 1, protocol::kParcelFd - 1, 0) != 0) {
    for (int fd = kLifelineFd + 1; fd < protocol::kParcelFd; ++fd) close(fd);
  }
  close_range(protocol::kSharedFd + 1, ~0U, 0);
}

void kill_descendants() {
  // A killed child's children are adopted, and killed in the next pass. A child that is not reaped keeps its pid.
  for (;;) {
    std::ifstream children(fmt::format("/proc/self/task/{}/children", getpid()));
    if (!children) kill(0, SIGKILL);  // The keeper's own process group, which it founded.
    std::for_each(std::istream_iterator<pid_t>(children), {}, [](pid_t child) { kill(child, SIGKILL); });
    if (waitpid(-1, nullptr, 0) < 0 && errno == ECHILD) return;
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
}

[[noreturn]] void keep(const KeeperPlan& plan, int lifeline, bool use_namespace, pid_t rankle) {
  setsid();
  prctl(PR_SET_NAME, "keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  plan.shared.station.keeper = getpid();
  arrange_descriptors(plan, lifeline);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  if (personality(ADDR_NO_RANDOMIZE) < 0) {
    plan.shared.world.journal().remark(
        "Address-space randomisation cannot be turned off here, so addresses differ between runs.");
  }
  if (plan.cpu >= 0) {
    cpu_set_t cpus{};
    CPU_SET(plan.cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
  }

  SymbolService symbols(plan.shared.world.settings().socket_prefix);
  sigset_t child_ended;
  sigset_t others;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_ended, &others);
  sigdelset(&others, SIGCHLD);
  std::signal(SIGCHLD, [](int) {});
  int error = (use_namespace && !mount_scratch()) || chdir(plan.program.command.directory.c_str()) != 0 ? errno : 0;
  for (uint32_t rank = 0; error == 0 && rank < plan.shared.world.settings().ranks; ++rank) {
    const pid_t pid = fork();
    if (pid == 0) become_rank(plan, rank);
    if (pid < 0) error = errno;
    plan.shared.world.note_real_pid(rank, pid);
  }
  send(kLifelineFd, &error, sizeof error, MSG_NOSIGNAL);

  pollfd watched[] = {{kLifelineFd, POLLIN, 0}, {symbols.fd(), POLLIN, 0}};
  while (watched[0].revents == 0) {
    if (ppoll(watched, 2, nullptr, &others) > 0 && watched[1].revents != 0) symbols.answer_one();
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
  kill_descendants();
  std::error_code ignored;
  if (getppid() != rankle) std::filesystem::remove_all(plan.session_folder, ignored);
  _exit(0);
}

}  // namespace

Keeper::Keeper(const KeeperPlan& plan) {
  plan.shared.world.set_up().trap_by_seccomp = getenv("RANKLE_NO_DISPATCH") != nullptr;
  static const bool works = namespaces_work();
  has_namespace_ = works;
  scratch_ = has_namespace_ ? kMountPoint : plan.plain_scratch;
  private_ = has_namespace_ ? kPrivateMountPoint : plan.plain_scratch + "-private";
  if (!has_namespace_) {
    for (const std::string& folder : {scratch_, private_}) make_empty(folder);
    if (!make_private_folders(private_)) fail_to("create folders in " + private_);
  }
  private_.copy(plan.shared.world.set_up().private_folder, sizeof plan.shared.world.settings().private_folder - 1);
  scratch_.copy(plan.shared.world.set_up().scratch, sizeof plan.shared.world.settings().scratch - 1);

  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail_to("create a socket pair");
  lifeline_ = Fd(ends[0]);
  const pid_t rankle = getpid();
  {
    const Fd theirs(ends[1]);
    pid_ = fork();
    if (pid_ == 0) keep(plan, theirs.get(), has_namespace_, rankle);
    if (pid_ < 0) fail_to("start a process");
  }
  int error = ECHILD;
  while (read(lifeline_.get(), &error, sizeof error) < 0 && errno == EINTR) {
  }
  errno = error;
  if (error != 0) fail_to("start " + plan.program.path);
}

Keeper::~Keeper() {
  shutdown(lifeline_.get(), SHUT_RDWR);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::string Keeper::from_outside(const std::string& path) const {
  const bool is_mounted = has_namespace_ && (path.starts_with(scratch_) || path.starts_with(private_));
  return is_mounted ? fmt::format("/proc/{}/root{}", pid_, path) : path;
}

std::string Keeper::scratch_folder() const {
  return has_namespace_ ? private_folder() + std::string(kScratchInPrivate) : scratch_;
}

std::string Keeper::private_path(const std::string& path) const {
  return from_outside(fmt::format("{}{}{}", private_, world::kPrivateTree, path));
}

std::string Keeper::host_path(const std::string& path) const {
  std::error_code error;
  const std::string own = private_path(path);
  return std::filesystem::is_regular_file(own, error) ? own : from_outside(path);
}

}  // namespace rankle::explorer
