// What the unit tests share.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "muster/runtime.hpp"
#include "runtime/file.hpp"

namespace muster {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

/// Runs `body` on the test clock, where sleeping takes no time.
inline void simulate(const std::function<Task<>()>& body) { Loop(Loop::Clock::test).run(body()); }

/// Runs `body` on the real clock, and fails if it hangs.
inline void run_real(const std::function<Task<>()>& body) {
  Loop loop;
  const bool finished = loop.run(with_timeout(60s, body()));
  REQUIRE(finished);
}

/// The message of what `task` throws; empty if it throws nothing.
template <class T>
Task<std::string> failure_of(Task<T> task) {
  try {
    co_await task;
  } catch (const std::exception& error) {
    co_return error.what();
  }
  co_return "";
}

class TemporaryFolder {
 public:
  TemporaryFolder() { REQUIRE(::mkdtemp(path.data()) != nullptr); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { remove_tree(path); }

  std::string path = std::filesystem::temp_directory_path() / "muster-test-XXXXXX";
};

}  // namespace muster

template <>
struct doctest::StringMaker<muster::Texts> {
  static String convert(const muster::Texts& texts) {
    std::string all;
    for (const std::string& text : texts) all.append("<").append(text).append(">");
    return all.c_str();
  }
};
