#pragma once

#include "explorer/program.h"
#include "explorer/system.h"
#include "search/searcher.h"

namespace rankle::explorer {

// What all workers of one search or replay share.
class Session {
 public:
  Session(const trace::Command& command, trace::RunOptions run_options, const std::vector<std::string>& environment);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  search::Knowledge& knowledge() const { return knowledge_memory.as<search::Knowledge>(); }
  double seconds() const { return static_cast<double>(real_now() - began) / trace::kSecond; }
  // The time limit has passed, or the user has interrupted.
  bool must_stop() const { return interrupts() > 0 || real_now() >= deadline; }

  trace::RunOptions options;
  const Program program;
  SharedMemory knowledge_memory{"rankle-knowledge", sizeof(search::Knowledge)};
  std::string folder;     // Temporary.
  std::vector<int> cpus;  // The usable ones, from the one that rankle is on.
  const trace::Nanos began = real_now();
  trace::Nanos deadline = trace::kForever;
};

}  // namespace rankle::explorer
