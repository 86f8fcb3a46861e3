// A quick look at the rings of a running job, which reads only their first pages.
#pragma once

#include <string>

#include "watch/ring.h"

namespace rankle::watch {

struct Glance {
  int rings = 0;
  int world_size = 0;
  Time overdue_since = 0;  // When the newest wait that has passed the stall limit began. 0: there is none.
};

Glance glance_at(const std::string& folder, Time session);

// Whether a process that another `rankle watch` started has shown signs of life since `time`.
bool others_alive(const std::string& folder, Time session, Time time);

}  // namespace rankle::watch
