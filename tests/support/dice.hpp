// Seeded choices for property tests.
#pragma once

#include <random>

#include "runtime/text.hpp"
#include "support/support.hpp"

namespace muster {

class Dice {
 public:
  explicit Dice(std::int64_t seed) : engine_(seed) {}

  int below(std::size_t limit) { return static_cast<int>(engine_() % limit); }
  std::string one_of(const Texts& choices) { return choices.at(below(choices.size())); }
  std::string text_of(const Texts& pieces, int most) {
    std::string text;
    for (int count = below(most + 1); count > 0; --count) text += one_of(pieces);
    return text;
  }
  /// `text` in pieces of random sizes.
  Texts cut(std::string_view text) {
    Texts pieces;
    for (; !text.empty(); text.remove_prefix(pieces.back().size())) pieces.emplace_back(text.substr(0, 1 + below(40)));
    return pieces;
  }

 private:
  std::mt19937_64 engine_;
};

/// Runs `check` with 300 seeds, or with MUSTER_TEST_SEEDS of them. A failure names its seed.
inline void for_all(const std::function<void(Dice&)>& check) {
  const std::int64_t seeds = parse_integer(environment_value("MUSTER_TEST_SEEDS")).value_or(300);
  for (std::int64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    check(dice);
  }
}

}  // namespace muster
