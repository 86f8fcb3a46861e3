#include "watch/document.h"

#include <nlohmann/json.hpp>

#include "trace/schedule.h"

namespace rankle::watch {
namespace {

constexpr size_t kKeysSearched = 64;

const Value& nothing() {
  static const Value kNothing;
  return kNothing;
}

// nlohmann's SAX interface.
class JsonBuilder {
 public:
  explicit JsonBuilder(std::deque<Value>& values) : values_(values) {}

  bool null() { return add({}); }
  bool boolean(bool value) { return add({Value::Kind::kNumber, value}); }
  bool number_integer(int64_t value) { return add({Value::Kind::kNumber, value}); }
  bool number_unsigned(uint64_t value) { return number_integer(static_cast<int64_t>(value)); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return add({}); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return add({}); }
  bool string(std::string& text) { return add({Value::Kind::kText, 0, text}); }
  bool key(std::string& text) { return string(text); }
  bool start_object(size_t /*size*/) { return open(Value::Kind::kDict); }
  bool start_array(size_t /*size*/) { return open(Value::Kind::kList); }
  bool end_object() { return end_array(); }
  bool end_array() {
    open_.pop_back();
    return true;
  }
  static bool parse_error(size_t position, const std::string& /*token*/, const std::exception& /*error*/) {
    throw trace::UsageError("is cut off or damaged at byte " + std::to_string(position));
  }

 private:
  bool add(Value value) {
    values_.push_back(std::move(value));
    if (!open_.empty()) open_.back()->items.push_back(&values_.back());
    return true;
  }

  bool open(Value::Kind kind) {
    add({kind});
    open_.push_back(&values_.back());
    return true;
  }

  std::deque<Value>& values_;
  std::vector<Value*> open_;
};

}  // namespace

const Value& Value::operator[](std::string_view key) const {
  for (size_t i = 0; kind == Kind::kDict && i + 1 < std::min(items.size(), 2 * kKeysSearched); i += 2) {
    if (items[i]->text == key) return *items[i + 1];
  }
  return nothing();
}

const Value& Value::at(size_t index) const { return index < items.size() ? *items[index] : nothing(); }

const Value* parse_json(std::string_view content, std::deque<Value>& values) {
  JsonBuilder builder(values);
  nlohmann::json::sax_parse(content, &builder);
  return values.empty() ? &nothing() : &values.front();
}

Document::Document(std::string_view content)
    : root_(content.starts_with('\x80') ? parse_pickle(content, values_) : parse_json(content, values_)) {}

}  // namespace rankle::watch
