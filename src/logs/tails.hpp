#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "muster/log.hpp"

namespace muster {

/// Keeps the last `count` lines of each source, cut to `width` bytes.
class Tails {
 public:
  explicit Tails(std::size_t count, std::size_t width = std::string::npos) : count_(count), width_(width) {}

  void add(const LogLines& lines);
  /// One line each, in the order in which they came. They are valid until the next `add`.
  [[nodiscard]] std::vector<LogLines> lines() const;

 private:
  struct Line {
    std::size_t order;
    Stream stream;
    std::chrono::system_clock::time_point time;
    std::string text;
  };
  std::size_t count_;
  std::size_t width_;
  std::size_t order_ = 0;
  std::map<std::string, std::deque<Line>> by_source_;
};

}  // namespace muster
