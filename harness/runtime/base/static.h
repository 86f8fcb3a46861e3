#pragma once

#include <new>

namespace rankle::runtime {

// A global that is made at first use, since the runtime has no static constructors.
template <class T>
class Static {
 public:
  T& operator*() {
    if (!made_) new (bytes_) T(), made_ = true;
    return *std::launder(reinterpret_cast<T*>(bytes_));
  }
  T* operator->() { return &**this; }

 private:
  bool made_;
  alignas(T) char bytes_[sizeof(T)];
};

}  // namespace rankle::runtime
