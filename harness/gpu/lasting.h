#pragma once

namespace rankle::gpu {

// A process's one T, which is never destroyed: programs call CUDA from their own destructors.
template <class T>
T& lasting() {
  static T* one = nullptr;
  if (one == nullptr) one = new T();
  return *one;
}

}  // namespace rankle::gpu
