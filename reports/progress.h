// How far a search has come: one line that redraws itself on a terminal, and a plain line now and then elsewhere.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "trace/finding.h"

namespace rankle::reports {

// Give `update` to SearchOptions::on_progress, and destroy the object before printing the report.
class Progress {
 public:
  using Clock = std::chrono::steady_clock;

  // `planned` is the most schedules that will run. `label` starts each line, and may be empty.
  explicit Progress(uint64_t planned, const std::string& label = "", int fd = 2);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(const trace::Result& so_far, Clock::time_point now = Clock::now());
  // A line that stays. A quick search prints none, since its report follows at once.
  void note(const std::string& sentence, Clock::time_point now = Clock::now());

 private:
  void say(const std::string& sentence);
  void print(const std::string& text) const;

  uint64_t planned_;
  std::string label_;
  int fd_;
  bool redraws_;
  bool drawn_ = false;
  bool estimated_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point last_ = started_;
  // The program's start-up lies before the first update, and says nothing of the rate.
  struct Mark {
    Clock::time_point time;
    uint64_t schedules;
  };
  std::optional<Mark> first_;
};

}  // namespace rankle::reports
