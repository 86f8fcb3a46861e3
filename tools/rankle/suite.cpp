#include "tools/rankle/suite.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>

#include "tools/rankle/commands.h"
#include "trace/files.h"

namespace rankle::tools {
namespace {

using trace::UsageError;
using Words = std::vector<std::string>;

bool is_folder_name(const std::string& name) {
  const auto allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '-' || letter == '_'; };
  return !name.empty() && name.size() <= 100 && std::all_of(name.begin(), name.end(), allowed);
}

class SuiteReader {
 public:
  explicit SuiteReader(std::string path)
      : path_(std::move(path)), folder_(std::filesystem::absolute(path_).parent_path()) {}

  std::vector<Check> read(const Variables& overrides) {
    const toml::table root = parse();
    allow_keys(root, {"variables", "defaults", "check"});
    read_variables(root.get("variables"), overrides);

    explorer::SearchOptions defaults;
    if (const toml::node* node = root.get("defaults")) {
      allow_keys(table(*node, "[defaults]"), {"schedules", "time_limit"});
      read_budget(*node->as_table(), defaults);
    }

    const toml::node* list = root.get("check");
    if (list == nullptr) throw UsageError(path_ + " has no [[check]]");
    if (!list->is_array_of_tables()) fail(list->source(), "begin each check with [[check]], in two brackets");
    std::vector<Check> checks;
    for (const toml::node& node : *list->as_array()) {
      Check check = read_check(*node.as_table(), defaults);
      if (std::any_of(checks.begin(), checks.end(), [&](const Check& other) { return other.name == check.name; })) {
        fail(node.source(), fmt::format("an earlier check is also called '{}'", check.name));
      }
      checks.push_back(std::move(check));
    }
    return checks;
  }

 private:
  // Control characters in a key or value must not break the message's one line.
  [[noreturn]] void fail(const toml::source_region& where, std::string message) const {
    std::replace_if(
        message.begin(), message.end(), [](unsigned char letter) { return letter < ' '; }, '?');
    throw UsageError(fmt::format("{}:{}: {}", path_, std::max<unsigned>(where.begin.line, 1), message));
  }

  // Adds the line of `node` to the error of another parser.
  template <class Parse>
  auto at(const toml::node& node, Parse parse_value) const {
    try {
      return parse_value();
    } catch (const UsageError& error) {
      fail(node.source(), error.what());
    }
  }

  toml::table parse() const {
    const std::string content = trace::read_file(path_);
    if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff"))
      fail({}, "this is UTF-16; save it as UTF-8");
    try {
      return toml::parse(content);
    } catch (const toml::parse_error& error) {
      fail(error.source(), std::string(error.description()));
    }
  }

  void allow_keys(const toml::table& table, const std::vector<std::string_view>& known) const {
    for (const auto& [key, value] : table) {
      if (std::find(known.begin(), known.end(), key.str()) != known.end()) continue;
      fail(key.source(), fmt::format("unknown key '{}'; the keys here are {}", key.str(), fmt::join(known, ", ")));
    }
  }

  const toml::table& table(const toml::node& node, const char* what) const {
    if (!node.is_table()) fail(node.source(), fmt::format("expected the table {}", what));
    return *node.as_table();
  }

  const toml::node& required(const toml::table& check, const char* key) const {
    if (!check.contains(key)) fail(check.source(), fmt::format("this check has no '{}'", key));
    return *check.get(key);
  }

  const std::string& literal(const toml::node& node) const {
    if (!node.is_string()) fail(node.source(), "expected a string in quotes");
    const std::string& value = node.as_string()->get();
    if (value.find('\0') != std::string::npos) fail(node.source(), "a string cannot hold a NUL character");
    return value;
  }

  // A string with each ${NAME} replaced. $${ stands for ${ itself.
  std::string text(const toml::node& node) const {
    std::string value = literal(node);
    for (size_t start = 0; (start = value.find("${", start)) != std::string::npos;) {
      if (start > 0 && value[start - 1] == '$') {
        value.erase(start++, 1);
        continue;
      }
      const size_t end = value.find('}', start);
      if (end == std::string::npos) fail(node.source(), "'${' has no '}'");
      const std::string name = value.substr(start + 2, end - start - 2);
      const auto variable = variables_.find(name);
      if (variable == variables_.end()) fail(node.source(), fmt::format("'{}' is not in [variables]", name));
      value.replace(start, end + 1 - start, variable->second);
      start += variable->second.size();
    }
    return value;
  }

  Words words(const toml::node* node) const {
    Words list;
    if (node == nullptr) return list;
    if (!node->is_array()) fail(node->source(), R"(expected a list of strings, such as ["one", "two"])");
    for (const toml::node& item : *node->as_array()) list.push_back(text(item));
    return list;
  }

  void read_variables(const toml::node* node, const Variables& overrides) {
    if (node != nullptr) {
      for (const auto& [key, value] : table(*node, "[variables]")) variables_.emplace(key.str(), literal(value));
    }
    for (const auto& [name, value] : overrides) {
      if (!variables_.contains(name)) throw UsageError(fmt::format("--set {}: {} has no such variable", name, path_));
      variables_[name] = value;
    }
  }

  void read_budget(const toml::table& from, explorer::SearchOptions& search) const {
    if (const toml::node* node = from.get("schedules")) {
      const int64_t count = node->value_exact<int64_t>().value_or(0);
      if (count < 1) fail(node->source(), "'schedules' is a whole number of at least 1, without quotes");
      search.schedules = count;
    }
    if (const toml::node* node = from.get("time_limit")) {
      const std::string duration = text(*node);
      search.time_limit = at(*node, [&] { return trace::parse_duration(duration); });
    }
  }

  void read_expectation(const toml::table& from, Check& check) const {
    if (const toml::node* node = from.get("expect")) {
      const std::string expected = text(*node);
      const auto* kind = std::find(std::begin(trace::kFindingNames), std::end(trace::kFindingNames), expected);
      if (kind != std::end(trace::kFindingNames)) {
        check.expected_finding = trace::parse_finding_kind(expected);
      } else if (expected == "proof") {
        check.needs_proof = true;
        check.search.strategy = search::Strategy::kExhaustive;
      } else if (expected != "pass") {
        fail(node->source(),
             fmt::format("cannot expect '{}'; use pass, proof, {}", expected, fmt::join(trace::kFindingNames, ", ")));
      }
    }
    check.names = words(from.get("names"));
    if (!check.names.empty() && !check.expected_finding) {
      fail(from.get("names")->source(), "'names' needs 'expect' to be a kind of finding");
    }
  }

  Check read_check(const toml::table& from, const explorer::SearchOptions& defaults) const {
    allow_keys(from, {"name", "command", "directory", "options", "schedules", "time_limit", "expect", "names", "kept"});
    Check check{.name = text(required(from, "name")), .search = defaults};
    if (!is_folder_name(check.name)) {
      fail(from.get("name")->source(), "a check's name has 1 to 100 letters, digits, '-' or '_'");
    }

    check.command.argv = words(&required(from, "command"));
    if (check.command.argv.empty()) fail(from.get("command")->source(), "the command is empty");
    check.command.directory = from.contains("directory") ? folder_ / text(*from.get("directory")) : folder_;

    if (const toml::node* node = from.get("options")) {
      const Words options = words(node);
      at(*node, [&] {
        parse_run_options(options, check.command.directory, check.run, check.search);
        trace::validate(check.run);
      });
    }
    read_budget(from, check.search);
    read_expectation(from, check);

    for (const std::string& kept : words(from.get("kept"))) {
      check.kept.push_back(folder_ / kept);
      at(*from.get("kept"), [&] { trace::load_schedule(check.kept.back()); });
    }
    return check;
  }

  std::string path_;
  std::filesystem::path folder_;
  Variables variables_;
};

}  // namespace

std::vector<Check> load_suite(const std::string& path, const Variables& overrides) {
  return SuiteReader(path).read(overrides);
}

}  // namespace rankle::tools
