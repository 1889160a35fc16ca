#pragma once

#include <map>

#include "agent/protocol/messages.hpp"
#include "logs/lines.hpp"
#include "status/complaint.hpp"
#include "store/saved_log.hpp"

namespace muster {

/// How far a saved log reaches in the output of each program that it has marks for. It does no I/O.
class EarlierLog {
 public:
  struct Program {
    agent::Offsets offsets;
    bool has_ended = false;
    LastLines last{lines_to_judge};

    [[nodiscard]] std::string last_text() const;
  };

  /// Takes the next frame.
  void add(const LogLines& lines, Mark mark);
  /// Whether it has had all the lines of a frame from another log.
  [[nodiscard]] bool covers(const LogLines& lines, Mark mark) const;
  /// A name without its `@PLACE` matches that program in any place. It gives null if there is none.
  [[nodiscard]] const Program* find(const std::string& program) const;

 private:
  std::map<std::string, Program, std::less<>> programs_;
};

}  // namespace muster
