// printf and assert, which CUDA provides as functions (PTX Writer's Guide to Interoperability, "System Calls").
#include <algorithm>
#include <cstdio>

#include "gpu/ptx/bytes.h"
#include "gpu/ptx/instructions/call.h"
#include "gpu/ptx/instructions/families.h"

namespace rankle::ptx {
namespace {

// The arguments lie in a buffer, each at its own alignment.
class Formatter {
 public:
  explicit Formatter(const Call& call) : call_(call), format_(call.string(call.argument(0))), next_(call.argument(1)) {}

  std::string format() {
    std::string text;
    while (position_ < format_.size() && text.size() < kLargestOutput) {
      const char c = format_[position_++];
      c == '%' ? text += convert() : text += c;
    }
    return text;
  }
  uint32_t arguments_used() const { return used_; }

 private:
  template <class T>
  T take() {
    next_ = align_up(next_, sizeof(T)) + sizeof(T);
    ++used_;
    return call_.read<T>(next_ - sizeof(T));
  }

  std::string span_of(const char* characters) {
    const size_t begin = position_;
    position_ = std::min(format_.find_first_not_of(characters, begin), format_.size());
    return format_.substr(begin, position_ - begin);
  }

  int number() {
    constexpr long kWidest = 4096;
    const long value = span_of("*").empty() ? std::strtol(span_of("0123456789").c_str(), nullptr, 10) : take<int32_t>();
    return std::clamp(value, -kWidest, kWidest);
  }

  std::string convert() {
    const size_t begin = position_ - 1;
    const std::string flags = span_of("-+ #0");
    const int width = number(), precision = span_of(".").empty() ? -1 : number();
    const std::string length = span_of("hlzjtL");
    const char conversion = position_ < format_.size() ? format_[position_++] : '\0';
    const auto print = [&](const std::string& size, auto value) {
      const std::string pattern = "%" + flags + "*.*" + size + conversion;
      std::string text(std::max(std::snprintf(nullptr, 0, pattern.c_str(), width, precision, value), 0), '\0');
      std::snprintf(text.data(), text.size() + 1, pattern.c_str(), width, precision, value);
      return text;
    };
    const auto is_one_of = [&](std::string_view all) { return all.find(conversion) != std::string_view::npos; };
    if (conversion == '%') return "%";
    if (conversion == 'c') return print("", take<int32_t>());
    if (conversion == 'p') return print("", reinterpret_cast<void*>(take<uint64_t>()));
    if (conversion == 's')
      return print("", call_.string(take<uint64_t>(), precision < 0 ? kLargestOutput : precision).c_str());
    if (is_one_of("eEfFgGaA")) return print("", take<double>());
    if (!is_one_of("diouxX")) return format_.substr(begin, position_ - begin);
    return length.empty() || length == "h" || length == "hh" ? print(length, take<int32_t>())
                                                             : print("l", take<int64_t>());
  }

  const Call& call_;
  std::string format_;
  size_t position_ = 0;
  uint64_t next_;
  uint32_t used_ = 0;
};

void print(Step& step, const Instruction& instruction) {
  for_each_lane(step.mask, [&](uint32_t lane) {
    const Call call(step, instruction, lane);
    Formatter formatter(call);
    const std::string text = formatter.format();
    if (step.machine.output.size() < kLargestOutput) step.machine.output += text;
    call.set_result(formatter.arguments_used());
  });
}

void fail_assertion(Step& step, const Instruction& instruction) {
  const uint32_t lane = first_lane(step.mask);
  const Call call(step, instruction, lane);
  throw Stop{Status::kAssert,
             "the assertion `" + call.string(call.argument(0)) + "` at " + call.string(call.argument(1)) + ":" +
                 std::to_string(call.argument(2)) + " failed",
             lane};
}

}  // namespace

Handler find_builtin(std::string_view name, const CallSite& site) {
  if (const Handler handler = find_runtime_call(name, site)) return handler;
  for (const auto* slots : {&site.arguments, &site.results}) {
    if (std::any_of(slots->begin(), slots->end(), [](Slot slot) { return slot.size != 4 && slot.size != 8; }))
      return nullptr;
  }
  if (name == "vprintf" && site.arguments.size() == 2) return print;
  if (name == "__assertfail" && site.arguments.size() == 5) return fail_assertion;
  return nullptr;
}

}  // namespace rankle::ptx
