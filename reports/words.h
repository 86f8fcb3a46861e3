// Small pieces of wording that all formats share, and the cleaning of users' text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trace/finding.h"

namespace rankle::reports {

// Valid UTF-8 in which control and direction-changing characters are written out, as in `\x1b`.
std::string clean_line(std::string_view text);
// The same for a program's output, which keeps its line breaks and tabs, and loses its colours.
std::string clean_output(std::string_view text);
size_t width_of(std::string_view utf8);

std::vector<std::string_view> split_lines(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string count_of(uint64_t count, std::string_view noun);  // "1 step", "48,211 steps"
std::string rank_list(std::vector<int32_t> ranks);            // "rank 3", "ranks 0-2, 7"
std::string shell_words(const std::vector<std::string>& words);
std::string_view base_name(std::string_view path);

// These accept any id.
std::string actor_name(const trace::Finding& finding, trace::ActorId actor);
const trace::Stack& stack_of(const trace::Finding& finding, trace::StackId stack);

std::string step_text(const trace::Step& step);  // "open /tmp/a.so: ENOENT"

}  // namespace rankle::reports
