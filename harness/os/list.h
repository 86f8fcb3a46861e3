// A list whose links lie in its members, so that it needs no memory of its own.
#pragma once

namespace rankle::os {

template <class T>
struct Link {
  T* next = nullptr;
  T* previous = nullptr;
};

template <class T, Link<T> T::*kLink>
class List {
 public:
  // The member that it stands on may be removed.
  class Iterator {
   public:
    explicit Iterator(T* at) : at_(at), next_(at == nullptr ? nullptr : (at->*kLink).next) {}
    T& operator*() const { return *at_; }
    void operator++() { *this = Iterator(next_); }
    bool operator!=(const Iterator& other) const { return at_ != other.at_; }

   private:
    T* at_;
    T* next_;
  };

  Iterator begin() const { return Iterator(first_); }
  Iterator end() const { return Iterator(nullptr); }
  bool empty() const { return first_ == nullptr; }
  T* front() const { return first_; }
  T* back() const { return last_; }

  void push_back(T& member) { insert(member, last_, nullptr); }
  void push_front(T& member) { insert(member, nullptr, first_); }
  void remove(T& member) {
    const auto [next, previous] = member.*kLink;
    (previous == nullptr ? first_ : (previous->*kLink).next) = next;
    (next == nullptr ? last_ : (next->*kLink).previous) = previous;
  }

 private:
  void insert(T& member, T* previous, T* next) {
    member.*kLink = {next, previous};
    (previous == nullptr ? first_ : (previous->*kLink).next) = &member;
    (next == nullptr ? last_ : (next->*kLink).previous) = &member;
  }

  T* first_ = nullptr;
  T* last_ = nullptr;
};

}  // namespace rankle::os
