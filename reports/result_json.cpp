#include "reports/result_json.h"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "reports/formats.h"
#include "reports/reports.h"
#include "reports/result_fields.h"
#include "reports/story.h"
#include "trace/schedule.h"

namespace rankle::reports {
namespace {

using Json = nlohmann::ordered_json;
using trace::UsageError;

constexpr int kFormat = 1;
constexpr size_t kLongTrace = 200;  // Steps and frames.

constexpr auto& names_of(trace::OpKind) { return kOpNames; }
constexpr auto& names_of(trace::FindingKind) { return trace::kFindingNames; }
constexpr auto& names_of(trace::Verdict) { return trace::kVerdictNames; }

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;
template <class T>
concept List = std::is_same_v<T, std::vector<typename T::value_type>>;
template <class T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

struct Writer {
  StoreTrace store;

  template <class T>
  Json write(const T& value) const {
    if constexpr (std::is_same_v<T, uint32_t>) {
      return value == trace::kNone ? Json() : Json(value);
    } else if constexpr (Scalar<T>) {
      return value;
    } else if constexpr (std::is_enum_v<T>) {
      const auto index = static_cast<size_t>(value);
      return index < std::size(names_of(value)) ? Json(names_of(value)[index]) : Json();
    } else if constexpr (Optional<T>) {
      return value ? write(*value) : Json();
    } else if constexpr (List<T>) {
      Json list = Json::array();
      for (const auto& element : value) list.push_back(write(element));
      return list;
    } else {
      Json object = Json::object();
      if constexpr (std::is_same_v<T, trace::Result>) object["format"] = kFormat;
      for_each_field(value, [&](const char* name, const auto& member) { object[name] = write(member); });
      if constexpr (std::is_same_v<T, trace::Finding>) write_trace(value, object);
      return object;
    }
  }

  void write_trace(const trace::Finding& finding, Json& object) const {
    object["trace_hash"] = fmt::format("{:016x}", finding.trace_hash);
    size_t size = finding.steps.size();
    for (const trace::Stack& stack : finding.stacks) size += stack.size();
    const bool apart = store && size > kLongTrace;
    Json separate;
    Json& home = apart ? separate : object;
    home["stacks"] = write(finding.stacks);
    home["steps"] = write(finding.steps);
    if (apart) object["trace_file"] = store(dump(separate, -1));
  }
};

// Fields that are missing or null keep their defaults, so that files of other versions can be read.
struct Reader {
  LoadTrace load;

  template <class T>
  void read(const Json& json, T& value) const {
    if (json.is_null()) {
      if constexpr (std::is_same_v<T, uint32_t>) value = trace::kNone;
    } else if constexpr (Scalar<T>) {
      if (std::is_integral_v<T> && json.is_number_float()) throw UsageError("a whole number has a fraction");
      json.get_to(value);
    } else if constexpr (std::is_enum_v<T>) {
      const auto& names = names_of(value);
      const auto* found = std::find(std::begin(names), std::end(names), json.get<std::string>());
      if (found == std::end(names)) throw UsageError(fmt::format("'{}' is not known", json.get<std::string>()));
      value = static_cast<T>(found - std::begin(names));
    } else if constexpr (Optional<T>) {
      read(json, value.emplace());
    } else if constexpr (List<T>) {
      for (const Json& element : json.get_ref<const Json::array_t&>()) read(element, value.emplace_back());
    } else {
      if (!json.is_object()) throw UsageError("an object is expected");
      for_each_field(value, [&](const char* name, auto& member) { read_field(json, name, member); });
      if constexpr (std::is_same_v<T, trace::Finding>) read_trace(json, value);
    }
  }

  template <class T>
  void read_field(const Json& object, const char* name, T& member) const {
    if (const auto found = object.find(name); found != object.end()) read(*found, member);
  }

  void read_trace(const Json& object, trace::Finding& finding) const {
    std::string hash;
    std::string file;
    read_field(object, "trace_hash", hash);
    read_field(object, "trace_file", file);
    std::from_chars(hash.data(), hash.data() + hash.size(), finding.trace_hash, 16);
    const Json separate = file.empty() ? Json() : parse(load(file));
    read_field(file.empty() ? object : separate, "stacks", finding.stacks);
    read_field(file.empty() ? object : separate, "steps", finding.steps);
  }

  // An object of this type copies its members as it grows, by recursion, so the depth must be bounded.
  static Json parse(std::string_view text) {
    constexpr int kDeepest = 64;
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] == '\\') {
        ++i;
      } else if (text[i] == '"') {
        quoted = !quoted;
      } else if (!quoted) {
        depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
        if (depth > kDeepest) throw UsageError("it is nested too deeply");
      }
    }
    return Json::parse(text);
  }
};

}  // namespace

std::string format_result(const trace::Result& result, const StoreTrace& store) {
  return dump(Writer{store}.write(result), 1);
}

std::string format_summary(const std::vector<trace::Result>& results) {
  trace::Result total;
  total.verdict = overall_verdict(results);
  Json checks = Json::array();
  Json findings = Json::array();
  for (const trace::Result& result : results) {
    total.schedules += result.schedules;
    total.steps += result.steps;
    total.seconds += result.seconds;
    Json check;
    check["name"] = result.name;
    check["succeeded"] = trace::succeeded(result);
    check["verdict"] = name_of(result.verdict);
    check["outcome"] = outcome_of(result);
    checks.push_back(std::move(check));
    if (trace::succeeded(result)) continue;
    for (const trace::Finding& finding : result.findings) {
      Json brief;
      brief["check"] = result.name;
      brief["kind"] = name_of(finding.kind);
      brief["summary"] = finding.summary;
      brief["found_at"] = finding.found_at;
      brief["preemptions"] = finding.preemptions;
      brief["schedule"] = result.subfolder.empty() ? finding.schedule : result.subfolder + "/" + finding.schedule;
      brief["trace_hash"] = fmt::format("{:016x}", finding.trace_hash);
      findings.push_back(std::move(brief));
    }
  }
  Json summary = Writer{}.write(total);
  summary["findings"] = std::move(findings);
  summary["checks"] = std::move(checks);
  return dump(summary, 1);
}

std::string render_json(const Results& results) {
  return needs_overview(results) ? format_summary(results) : format_result(results.front());
}

ParsedResult parse_result(std::string_view text, const LoadTrace& load) {
  try {
    const Json json = Reader::parse(text);
    if (!json.contains("format") || !json.contains("verdict") || !json["verdict"].is_string()) {
      throw UsageError("it has no format or no verdict");
    }
    if (json["format"] != kFormat) throw UsageError("its format is from another version of rankle");
    ParsedResult parsed;
    Reader{load}.read(json, parsed.result);
    if (json.contains("checks")) {
      parsed.checks.emplace();
      for (const Json& check : json["checks"]) parsed.checks->push_back(check.at("name").get<std::string>());
    }
    return parsed;
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();  // It starts with the library's own name for the error.
    throw UsageError(std::string(what.substr(what.find("] ") + 2)));
  }
}

}  // namespace rankle::reports
