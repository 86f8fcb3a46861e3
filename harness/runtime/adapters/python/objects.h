// What reports learn from Python objects. Reading those may allocate, so it is done in every run, detailed or not.
#pragma once

#include "runtime/adapters/python/interpreter.h"
#include "runtime/core/hooks.h"

namespace rankle::runtime::python {

// An owned reference to an attribute, if there is one.
class Attribute {
 public:
  Attribute(Object* owner, const char* name) : value_(owner != nullptr ? interpreter.attribute(owner, name) : nullptr) {
    if (value_ == nullptr) interpreter.clear_error();
  }
  ~Attribute() { interpreter.release(value_); }
  Attribute(const Attribute&) = delete;
  Attribute& operator=(const Attribute&) = delete;

  Object* get() const { return value_; }

  world::TextId text() const {
    const char* letters = value_ != nullptr ? interpreter.utf8(value_) : nullptr;
    interpreter.clear_error();
    return letters != nullptr ? the_world().journal().intern(letters) : 0;
  }

  uint64_t number() const {
    const long value = value_ != nullptr ? interpreter.to_long(value_) : 0;
    interpreter.clear_error();
    return std::max(value, 0L);
  }

 private:
  Object* value_;
};

// The value of an expression, or null.
Object* evaluate(const char* expression);

// Gives the newest actor the name of its threading.Thread. `creator` has just started it, and holds the GIL.
void name_new_thread(Frame creator);

// An exception has reached the top of the calling thread.
void keep_traceback(Object* traceback);
bool has_raised();
// A process that ends of an exception has no frames left, so the place of the exception stands for its stack.
bool last_traceback(Frames& frames);

}  // namespace rankle::runtime::python
