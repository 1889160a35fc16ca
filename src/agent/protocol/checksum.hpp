#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace muster::agent {

/// XXH3 with 128 bits. It exposes damage and tells contents apart, but is no defence against a forger.
class Checksum {
 public:
  static constexpr std::size_t size = 16;
  static std::string of(std::string_view bytes);

  Checksum();
  ~Checksum();
  void add(std::string_view bytes);
  /// Gives the sum of all that was added, and begins a new one.
  std::string finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster::agent
