// Cuts a trace down to the steps that matter.
#pragma once

#include <string>
#include <vector>

#include "trace/finding.h"

namespace rankle::reports {

struct Excerpt {
  struct Row {
    const trace::Step* step = nullptr;
    size_t column = 0;
    std::string remark;  // Why this step matters, if it is more than one of the last.
  };
  std::vector<trace::ActorId> columns;
  std::vector<Row> rows;  // In the order in which they ran.
  size_t actors_left_out = 0;
};

Excerpt excerpt_of(const trace::Finding& finding);

// A call that failed on a file which the finding's summary names, and what another actor did with that file next or,
// failing that, before. Either may be null.
struct FileTrouble {
  const trace::Step* failed = nullptr;
  const trace::Step* other = nullptr;
};
FileTrouble file_trouble(const trace::Finding& finding);

// Paths that more than one actor used, the most recently used first.
struct SharedFile {
  std::string path;
  std::vector<trace::ActorId> actors;
  std::vector<std::string> calls;
};
std::vector<SharedFile> shared_files(const trace::Finding& finding);

}  // namespace rankle::reports
