#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "scenarios/corpus/corpus.h"

namespace corpus {
namespace {

const Bug* last_bug = nullptr;

}  // namespace

Bug::Bug(const char* its_name, const char* its_kind, void (*its_body)(bool)) noexcept
    : name(its_name), kind(its_kind), body(its_body), next(std::exchange(last_bug, this)) {}

void fail(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  std::abort();
}

void together(const std::vector<Crew>& crews) {
  std::vector<std::thread> threads;
  for (const Crew& crew : crews) {
    for (int number = 0; number < crew.size; ++number) {
      threads.emplace_back([&crew, number] { crew.work ? crew.work() : crew.numbered(number); });
    }
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace corpus

int main(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  const std::string_view form = argc > 2 ? argv[2] : "";
  for (const corpus::Bug* bug = corpus::last_bug; bug != nullptr; bug = bug->next) {
    if (name == "--list") std::printf("%s %s\n", bug->name, bug->kind);
    if (name != bug->name || (form != "bad" && form != "ok")) continue;
    bug->body(form == "ok");
    return 0;
  }
  if (name == "--list") return 0;
  std::fprintf(stderr, "usage: %s NAME bad|ok\n       %s --list\n", argv[0], argv[0]);
  return 64;
}
