// The part of Python's pickle protocols 2 to 5 that builds plain data. The opcodes are described in pickletools.py.
// Any other opcode, and so any that names or calls code, is an error.
#include <fmt/core.h>

#include <unordered_map>

#include "trace/schedule.h"
#include "watch/document.h"

namespace rankle::watch {
namespace {

using Kind = Value::Kind;

enum Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kMemoize = 0x94,
  kFrame = 0x95
};

class Unpickler {
 public:
  Unpickler(std::string_view content, std::deque<Value>& values) : rest_(content), values_(values) {}

  const Value* run() {
    for (uint64_t opcode = 0; (opcode = number(1)) != kStop;) {
      if (!push_scalar(opcode) && !build(opcode) && !use_memo(opcode)) {
        throw trace::UsageError(
            fmt::format("holds more than plain data (pickle opcode {:#04x}), so it is not read", opcode));
      }
    }
    return top();
  }

 private:
  [[noreturn]] static void damaged() { throw trace::UsageError("is damaged"); }

  std::string_view bytes(uint64_t size) {
    if (size > rest_.size()) throw trace::UsageError("is cut off");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  // Little-endian. A longer number keeps its low 64 bits.
  uint64_t number(size_t size, bool is_signed = false) {
    const std::string_view digits = bytes(size);
    uint64_t value = is_signed && !digits.empty() && (digits.back() & 0x80) != 0 ? UINT64_MAX : 0;
    for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit)
      value = value << 8 | static_cast<uint8_t>(*digit);
    return value;
  }

  bool push(Value value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }
  bool push_number(uint64_t value) { return push({Kind::kNumber, static_cast<int64_t>(value)}); }
  bool push_text(size_t length_size) { return push({Kind::kText, 0, std::string(bytes(number(length_size)))}); }

  Value* top() const {
    if (stack_.empty()) damaged();
    return stack_.back();
  }

  std::vector<const Value*> pop(size_t count) {
    if (count > stack_.size()) damaged();
    std::vector<const Value*> items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  size_t since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) damaged();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  bool extend(Kind kind, size_t count) {
    const std::vector<const Value*> items = pop(count);
    if (top()->kind != kind || (kind == Kind::kDict && count % 2 != 0)) damaged();
    top()->items.insert(top()->items.end(), items.begin(), items.end());
    return true;
  }

  bool push_scalar(uint64_t opcode) {
    switch (opcode) {
      case kNone:
        return push({});
      case kBinFloat:
        bytes(8);
        return push({});
      case kNewTrue:
      case kNewFalse:
        return push_number(opcode == kNewTrue);
      case kBinInt:
        return push_number(number(4, true));
      case kBinInt1:
        return push_number(number(1));
      case kBinInt2:
        return push_number(number(2));
      case kLong1:
        return push_number(number(number(1), true));
      case kShortBinBytes:
      case kShortBinString:
      case kShortBinUnicode:
        return push_text(1);
      case kBinBytes:
      case kBinString:
      case kBinUnicode:
        return push_text(4);
      default:
        return false;
    }
  }

  bool build(uint64_t opcode) {
    switch (opcode) {
      case kProto:
      case kFrame:
        bytes(opcode == kProto ? 1 : 8);
        return true;
      case kMark:
        marks_.push_back(stack_.size());
        return true;
      case kEmptyDict:
        return push({Kind::kDict});
      case kEmptyList:
      case kEmptyTuple:
        return push({Kind::kList});
      case kTuple:
        return push({Kind::kList, 0, "", pop(since_mark())});
      case kTuple1:
      case kTuple2:
      case kTuple3:
        return push({Kind::kList, 0, "", pop(opcode - kTuple1 + 1)});
      case kAppend:
        return extend(Kind::kList, 1);
      case kAppends:
        return extend(Kind::kList, since_mark());
      case kSetItem:
        return extend(Kind::kDict, 2);
      case kSetItems:
        return extend(Kind::kDict, since_mark());
      default:
        return false;
    }
  }

  bool use_memo(uint64_t opcode) {
    const size_t key_size = opcode == kBinPut || opcode == kBinGet ? 1 : 4;
    if (opcode == kBinPut || opcode == kLongBinPut || opcode == kMemoize) {
      const uint64_t key = opcode == kMemoize ? memo_.size() : number(key_size);
      memo_[key] = top();
      return true;
    }
    if (opcode != kBinGet && opcode != kLongBinGet) return false;
    const auto found = memo_.find(number(key_size));
    if (found == memo_.end()) damaged();
    stack_.push_back(found->second);
    return true;
  }

  std::string_view rest_;
  std::deque<Value>& values_;
  std::vector<Value*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Value*> memo_;
};

}  // namespace

const Value* parse_pickle(std::string_view content, std::deque<Value>& values) {
  return Unpickler(content, values).run();
}

}  // namespace rankle::watch
