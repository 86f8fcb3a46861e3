// timerfd_create(2), in virtual time.
#pragma once

#include "os/channel.h"
#include "trace/op.h"

namespace rankle::os {

class Timer : public Channel {
 public:
  using Nanos = trace::Nanos;
  static constexpr Kind kKind = Kind::kTimer;
  Timer(Io& io, int clock) : Channel(io, kKind), clock_(clock) {}

  int clock() const { return clock_; }
  Nanos interval() const { return interval_; }
  // The first expiry after `now`, or kForever.
  Nanos next_expiry(Nanos now) const {
    if (now < expiry_) return expiry_;
    return interval_ == 0 ? trace::kForever : expiry_ + static_cast<Nanos>(expirations(now)) * interval_;
  }

  // An expiry of kForever stops it.
  void set(Nanos expiry, Nanos interval) {
    expiry_ = expiry;
    interval_ = interval;
    has_fired_ = false;
  }
  // How often it has expired since this was last asked.
  uint64_t take(Nanos now) {
    const uint64_t count = expirations(now);
    set(next_expiry(now), interval_);
    return count;
  }
  // Returns when it will next turn readable.
  Nanos fire(Nanos now) {
    if (now < expiry_) return expiry_;
    if (!has_fired_) has_fired_ = true, notify(POLLIN);
    return trace::kForever;
  }
  uint32_t readiness() const { return has_fired_ ? POLLIN : 0; }

  Link<Timer> link;

 private:
  uint64_t expirations(Nanos now) const {
    return now < expiry_ ? 0 : interval_ == 0 ? 1 : 1 + (now - expiry_) / interval_;
  }

  int clock_;
  Nanos expiry_ = trace::kForever;
  Nanos interval_ = 0;
  bool has_fired_ = false;
};

}  // namespace rankle::os
