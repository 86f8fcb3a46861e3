// A litmus test as text: threads are parted by "|", and each word is an operation, an object and an order.
//
// Operations are W1 and W2 (store), R (load), U (add 2) and F (fence). Objects are x and y, and orders are rlx, acq,
// rel and sc: "W1:x:rel | R:x:acq F:-:sc". The outcome is what the loads and additions read, in the order of the text.
#pragma once

#include <sstream>
#include <string>
#include <vector>

struct Instruction {
  char operation;
  int value;
  int object;
  std::string order;
  size_t result;
};

struct Litmus {
  explicit Litmus(const char* text) : threads(1) {
    std::istringstream words(text);
    for (std::string word; words >> word;) {
      if (word == "|") {
        threads.emplace_back();
        continue;
      }
      const size_t last = word.rfind(':');
      threads.back().push_back({word[0], word[1] - '0', word[last - 1] == 'y', word.substr(last + 1), results});
      results += word[0] == 'R' || word[0] == 'U';
    }
  }

  std::vector<std::vector<Instruction>> threads;
  size_t results = 0;
};
