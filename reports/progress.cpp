#include "reports/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "reports/reports.h"
#include "reports/words.h"

namespace rankle::reports {
namespace {

constexpr std::chrono::milliseconds kRedrawEvery{100};
constexpr std::chrono::seconds kLineEvery{10};
constexpr double kSecondsToEstimate = 5;
constexpr uint64_t kSchedulesToEstimate = 4;
constexpr double kLongSearch = 120;
constexpr double kSecondsOfAQuickSearch = 3;
constexpr std::string_view kEraseLine = "\r\x1b[K";

bool can_redraw(int fd) {
  const char* terminal = std::getenv("TERM");
  return isatty(fd) == 1 && terminal && std::string_view(terminal) != "dumb" && !std::getenv("CI");
}

size_t terminal_width(int fd) {
  winsize size{};
  return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(uint64_t planned, const std::string& label, int fd)
    : planned_(planned), label_(label.empty() ? "" : clean_line(label) + ": "), fd_(fd), redraws_(can_redraw(fd)) {}

Progress::~Progress() {
  if (drawn_) print(std::string(kEraseLine));
}

void Progress::update(const trace::Result& so_far, Clock::time_point now) {
  if (!first_) first_ = {now, so_far.schedules};
  if (now - last_ < (redraws_ ? kRedrawEvery : kLineEvery)) return;
  last_ = now;
  const double seconds = std::chrono::duration<double>(now - started_).count();
  std::string line =
      fmt::format("{}{} of {}, {} distinct, {}, {:.0f}s", label_, so_far.schedules, count_of(planned_, "schedule"),
                  so_far.distinct, count_of(so_far.findings.size(), "finding"), seconds);
  const double timed = std::chrono::duration<double>(now - first_->time).count();
  const uint64_t done = so_far.schedules - std::min(so_far.schedules, first_->schedules);
  const double left =
      done < kSchedulesToEstimate ? 0 : timed / done * (planned_ - std::min(planned_, so_far.schedules));
  if (left >= kLongSearch && timed >= kSecondsToEstimate && !std::exchange(estimated_, true)) {
    say(fmt::format(
        "the search may take {:.0f} more minutes; --schedules or --time-limit bounds it, and Ctrl-C ends it",
        left / 60));
  }
  if (!redraws_) return print(line + "\n");
  // A line that wraps cannot be erased. Cutting may split a character, which cleaning then writes out.
  const size_t width = terminal_width(fd_);
  while (width_of(clean_line(line)) >= width) line.pop_back();
  line = clean_line(line);
  print(fmt::format("{}{}", kEraseLine, wants_color(fd_) ? "\x1b[2m" + line + "\x1b[0m" : line));
  drawn_ = true;
}

void Progress::note(const std::string& sentence, Clock::time_point now) {
  if (std::chrono::duration<double>(now - started_).count() >= kSecondsOfAQuickSearch) say(sentence);
}

void Progress::say(const std::string& sentence) {
  print(fmt::format("{}{}{}\n", std::exchange(drawn_, false) ? kEraseLine : "", label_, clean_line(sentence)));
}

void Progress::print(const std::string& text) const {
  [[maybe_unused]] const ssize_t written = write(fd_, text.data(), text.size());
}

}  // namespace rankle::reports
