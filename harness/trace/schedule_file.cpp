#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "trace/files.h"
#include "trace/schedule.h"

namespace rankle::trace {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;
constexpr int kDeepestNesting = 8;

// Calls `visit` with the name and value of each option. An option that a file lacks keeps its default.
template <class Options, class Visit>
void for_each_option(Options& options, Visit visit) {
  visit("edition", options.edition);
  visit("seed", options.seed);
  visit("gpus", options.gpus);
  visit("ranks", options.ranks);
  visit("cpus", options.cpus);
  visit("faults", options.faults);
  visit("stall_limit_ns", options.stall_limit);
  visit("max_delay_ns", options.max_delay);
  visit("max_steps", options.max_steps);
  visit("early_timeouts", options.early_timeouts);
  visit("spurious_wakeups", options.spurious_wakeups);
  visit("strict_gpu", options.strict_gpu);
  visit("opaque_kernels", options.opaque_kernels);
  visit("kernel_jitter", options.kernel_jitter);
  visit("torch_ptx", options.torch_ptx);
  visit("ignore_races", options.ignore_races);
  visit("sequential_atomics", options.sequential_atomics);
  visit("skip_launcher", options.skip_launcher);
  visit("control_builds", options.control_builds);
  visit("python_packages", options.python_packages);
  visit("tools", options.tools);
  visit("real_paths", options.real_paths);
  visit("empty_folders", options.empty_folders);
  visit("absent_paths", options.absent_paths);
  visit("racy_sites", options.racy_sites);
  visit("passed_races", options.passed_races);
}

// Arguments and paths are bytes, and JSON strings are UTF-8. Text that is not valid UTF-8 is kept as a list of bytes.
Json from_bytes(const std::string& text) {
  const Json json(text);
  const auto dump = [&](auto handler) { return json.dump(-1, ' ', false, handler); };
  const bool valid = dump(Json::error_handler_t::ignore) == dump(Json::error_handler_t::replace);
  return valid ? json : Json(std::vector<uint8_t>(text.begin(), text.end()));
}

// The library's conversions wrap a number that does not fit, and its comparisons take -1 for 2^64 - 1.
template <class Value>
Value read(const Json& json, const char* name) {
  Value value = json.at(name).get<Value>();
  if (Json(value).dump() != json[name].dump()) throw UsageError(fmt::format("\"{}\" is out of range", name));
  return value;
}

std::string to_bytes(const Json& json) {
  if (!json.is_array()) return json.get<std::string>();
  const auto bytes = json.get<std::vector<uint8_t>>();
  if (Json(bytes) != json) throw UsageError("a list of bytes holds something else");
  return {bytes.begin(), bytes.end()};
}

std::vector<uint32_t> to_numbers(const Json& json, size_t group, const char* name) {
  if (!json.is_array() || json.size() % group != 0) throw UsageError(fmt::format("\"{}\" is incomplete", name));
  std::vector<uint32_t> numbers;
  for (const Json& item : json) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > UINT32_MAX) {
      throw UsageError(fmt::format("\"{}\" holds something that is not a count", name));
    }
    numbers.push_back(item.get<uint32_t>());
  }
  return numbers;
}

uint64_t to_hash(const std::string& text) {
  uint64_t hash = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), hash, 16);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) throw UsageError("bad \"trace_hash\"");
  return hash;
}

Schedule from_json(const Json& json) {
  if (json.at("format") != kFormat) {
    throw UsageError(fmt::format("its format is {}, and this rankle reads {}", json.at("format").dump(), kFormat));
  }
  Schedule schedule;
  if (!json.at("command").is_array() || json.at("command").empty()) throw UsageError("it has no command");
  for (const Json& word : json.at("command")) schedule.command.argv.push_back(to_bytes(word));
  schedule.command.directory = to_bytes(json.at("directory"));
  const Json& options = json.at("options");
  // A file without these options is from a rankle that knew no other way.
  schedule.options.torch_ptx = true;
  schedule.options.edition = kFirstEdition;
  schedule.options.max_delay = 0;
  if (!options.is_object()) throw UsageError("its \"options\" have no names");
  for_each_option(schedule.options, [&]<class Value>(const char* name, Value& value) {
    if (options.contains(name)) value = read<Value>(options, name);
  });
  validate(schedule.options);

  const auto turns = to_numbers(json.at("turns"), 2, "turns");
  for (size_t i = 0; i < turns.size(); i += 2) schedule.choices.turns.push_back({turns[i], turns[i + 1]});
  const auto picks = to_numbers(json.at("picks"), 3, "picks");
  for (size_t i = 0; i < picks.size(); i += 3) schedule.choices.picks.push_back({picks[i], picks[i + 1], picks[i + 2]});
  if (json.contains("kind")) schedule.kind = parse_finding_kind(json["kind"].get<std::string>());
  schedule.trace_hash = to_hash(json.at("trace_hash").get<std::string>());
  if (json.contains("critical_step")) schedule.critical_step = read<uint64_t>(json, "critical_step");
  if (json.contains("window")) {
    const Json& window = json["window"];
    schedule.window = {read<ActorId>(window, "paused"), to_bytes(window.at("paused_in")),
                       read<ActorId>(window, "runner"), to_bytes(window.at("runner_in"))};
  }
  return schedule;
}

}  // namespace

Schedule parse_schedule(std::string_view text) {
  try {
    return from_json(Json::parse(text, [](int depth, Json::parse_event_t, Json& item) {
      if (depth > kDeepestNesting) throw UsageError("it is nested too deeply");
      if (item.is_number_float()) throw UsageError(fmt::format("{} is not a whole number of 64 bits", item.dump()));
      return true;
    }));
  } catch (const Json::parse_error& error) {
    throw UsageError(fmt::format("it is damaged or cut off at byte {}", error.byte));
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw UsageError(std::string(what.substr(what.find("] ") + 2)));
  }
}

std::string format_schedule(const Schedule& schedule) {
  Json json = {{"format", kFormat}, {"command", Json::array()}, {"directory", from_bytes(schedule.command.directory)}};
  for (const std::string& word : schedule.command.argv) json["command"].push_back(from_bytes(word));
  for_each_option(schedule.options, [&](const char* name, const auto& value) { json["options"][name] = value; });
  if (schedule.kind) json["kind"] = name_of(*schedule.kind);
  json["trace_hash"] = fmt::format("{:016x}", schedule.trace_hash);
  if (schedule.critical_step) json["critical_step"] = *schedule.critical_step;
  if (const std::optional<Window>& window = schedule.window) {
    json["window"] = {{"paused", window->paused},
                      {"paused_in", from_bytes(window->paused_in)},
                      {"runner", window->runner},
                      {"runner_in", from_bytes(window->runner_in)}};
  }
  std::vector<uint32_t> turns;
  for (const Turn& turn : schedule.choices.turns) turns.insert(turns.end(), {turn.actor, turn.steps});
  json["turns"] = turns;
  std::vector<uint32_t> picks;
  for (const Pick& pick : schedule.choices.picks) picks.insert(picks.end(), {pick.actor, pick.ordinal, pick.value});
  json["picks"] = picks;

  std::string text;  // One line for each field.
  for (const auto& field : json.items()) {
    text += fmt::format("{}\n \"{}\": {}", text.empty() ? "{" : ",", field.key(),
                        field.value().dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return text + "\n}\n";
}

Schedule load_schedule(const std::string& path) {
  const std::string text = read_file(path);
  try {
    return parse_schedule(text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{} is not a usable schedule file: {}", path, error.what()));
  }
}

}  // namespace rankle::trace
