#pragma once

#include <deque>

#include "agent/protocol/messages.hpp"

namespace muster::agent {

/// The output that a coordinator has been sent, and has not yet confirmed. A successor is sent it again. Each stream is
/// confirmed by itself, so that an unfinished line in one does not pin all that the other writes after it.
class Backlog {
 public:
  /// Takes the body of an `output` message.
  void add(std::string_view message);
  void confirm(Offsets offsets);
  /// Gives what it holds as bodies of `output` messages, in the order in which it came.
  [[nodiscard]] std::vector<std::string> messages() const;

  [[nodiscard]] Offsets confirmed() const noexcept { return confirmed_; }
  [[nodiscard]] Offsets sent() const noexcept { return sent_; }

 private:
  struct Kept {
    std::uint64_t number = 0;
    std::uint64_t end = 0;
    std::string encoded;
  };

  std::deque<Kept> out_;
  std::deque<Kept> err_;
  std::uint64_t added_ = 0;
  Offsets confirmed_;
  Offsets sent_;
};

}  // namespace muster::agent
