// Lets one test program hold many small behaviours, so that it is compiled once: `./program NAME [bad]` runs one.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>

#define CHECK(condition)                                                           \
  do {                                                                             \
    if (!(condition)) {                                                            \
      std::fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      std::abort();                                                                \
    }                                                                              \
  } while (false)

struct Behaviour {
  static inline const Behaviour* first = nullptr;
  Behaviour(const char* its_name, void (*its_body)(bool)) : name(its_name), body(its_body), next(first) {
    first = this;
  }
  const char* name;
  void (*body)(bool bad);
  const Behaviour* next;
};

// The body sees `bad`, which selects the form with the bug.
#define BEHAVIOUR(name)                                 \
  static void name(bool);                               \
  static const Behaviour name##_behaviour(#name, name); \
  static void name([[maybe_unused]] bool bad)

int main(int argc, char** argv) {  // NOLINT(misc-definitions-in-headers)
  for (const Behaviour* behaviour = Behaviour::first; behaviour != nullptr; behaviour = behaviour->next) {
    if (argc > 1 && std::strcmp(argv[1], behaviour->name) == 0) {
      behaviour->body(argc > 2 && std::strcmp(argv[2], "bad") == 0);
      return 0;
    }
  }
  std::fprintf(stderr, "no such behaviour\n");
  return 64;
}
