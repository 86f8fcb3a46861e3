// What one schedule did to the user's files, all of it in private. Files that it only wrote are delivered afterwards.
#pragma once

#include <set>

#include "explorer/worker.h"

namespace rankle::explorer {

class Outputs {
 public:
  Outputs() = default;
  // From a worker that has run one whole schedule. The outputs are kept in the session's folder.
  Outputs(const Session& session, const Worker& worker);

  // Puts the outputs on disk, each whole or not at all. Returns sentences on what else changed, and on what failed.
  std::vector<std::string> deliver() const;
  // What the schedule made where nothing was. A replay must not find it there.
  const std::vector<std::string>& created() const { return created_; }

 private:
  struct Output {
    std::string path, kept;
    std::optional<uint64_t> appended_at;
  };

  std::vector<Output> outputs_;
  std::vector<std::string> created_;
  std::set<std::string> changed_;
};

}  // namespace rankle::explorer
