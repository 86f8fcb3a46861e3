// Plain data from a pickle or from JSON. Nothing in either is ever run.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace rankle::watch {

// A pickle can refer to one value many times, or make one contain itself: do not walk these without a bound.
struct Value {
  enum class Kind : uint8_t { kNothing, kNumber, kText, kList, kDict };

  Kind kind = Kind::kNothing;
  int64_t number = 0;  // Booleans too. Fractions are not kept.
  std::string text;
  std::vector<const Value*> items;  // Of a dict: a key, its value, the next key...

  // What is missing is a value of kind kNothing. Only the first keys of a dict are searched.
  const Value& operator[](std::string_view key) const;
  const Value& at(size_t index) const;
};

class Document {
 public:
  // Throws trace::UsageError.
  explicit Document(std::string_view content);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  const Value& root() const { return *root_; }

 private:
  std::deque<Value> values_;
  const Value* root_;
};

// Each puts what it reads into `values`, and returns the outermost.
const Value* parse_pickle(std::string_view content, std::deque<Value>& values);
const Value* parse_json(std::string_view content, std::deque<Value>& values);

}  // namespace rankle::watch
