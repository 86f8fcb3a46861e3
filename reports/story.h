// What a report says, apart from how it looks. The text, Markdown and HTML reports all lay out a story.
// Its strings are raw: each format cleans and escapes them. It points into the result that it was made from.
#pragma once

#include <string>
#include <vector>

#include "reports/excerpt.h"
#include "trace/finding.h"

namespace rankle::reports {

// A sentence, and the place in the program that it is about.
struct Item {
  std::string text;
  const trace::Stack* stack = nullptr;
  bool nested = false;    // It adds to the last item that is not.
  bool repeated = false;  // An earlier item of the chapter has the same stack.
};

struct Cell {
  std::string text;
  bool marked = false;
};

using Table = std::vector<std::vector<Cell>>;  // The first row is the header. All rows have one length.

enum class Topic : uint8_t { kCause, kOdds, kWaits, kSteps, kBackground, kReplay };

struct Section {
  std::string heading;
  Topic topic = Topic::kCause;
  Table table;
  std::vector<Item> items;
  Excerpt excerpt;
  std::string verbatim;  // Output, or a command.
};

enum class Tone : uint8_t { kGood, kBad, kUnsure };

struct Chapter {
  Tone tone = Tone::kGood;
  std::string label;  // "deadlock", "pass"
  std::string headline;
  std::string byline;
  std::vector<Section> sections;
  const trace::Finding* finding = nullptr;
};

// A chapter for each finding, then one for the search as a whole.
std::vector<Chapter> story_of(const trace::Result& result);

// For several results, or those of a gate: a row for each, and a sentence about them all.
bool needs_overview(const std::vector<trace::Result>& results);
Table overview_of(const std::vector<trace::Result>& results);
std::string overview_line(const std::vector<trace::Result>& results);

std::string title_of(const trace::Result& result);
std::string outcome_of(const trace::Result& result);  // "deadlock: ...", or why a gate's expectation was not met.

// `actors` all wait as `wait` does.
std::string wait_text(const trace::Finding& finding, const trace::Wait& wait,
                      const std::vector<trace::ActorId>& actors);

// The parts of a story that have files of their own. Sections with nothing to say come back empty.
Section pauses_section(const trace::Finding& finding);
std::vector<Section> stall_sections(const trace::Finding& finding);
std::vector<Section> rank_sections(const trace::Finding& finding);

}  // namespace rankle::reports
