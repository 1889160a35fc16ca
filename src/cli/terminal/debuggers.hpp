#pragma once

#include <list>
#include <memory>

#include "cli/terminal/console.hpp"
#include "runtime/stream.hpp"

namespace muster::cli {

/// Gives the terminal to one Python debugger at a time. src/agent/inspect/sitecustomize.py has the other side.
class Debuggers {
 public:
  explicit Debuggers(Console& console) : console_(console) {}

  /// Whether there is a terminal to give.
  [[nodiscard]] bool are_possible() const;
  /// Serves one stop of a debugger, when its turn has come.
  Task<> attend(std::unique_ptr<ByteStream> debugger);

 private:
  Task<> converse(ByteStream& debugger, std::string said);

  Console& console_;
  /// The names of those that have stopped. The first has the terminal, or gets it next.
  std::list<std::string> waiting_;
  bool is_busy_ = false;
  /// After a step, a rank keeps its turn if it stops again soon. It may also be waiting for one of the others.
  std::string last_;
  TimePoint reserved_until_;
  Notifier changed_;
};

}  // namespace muster::cli
