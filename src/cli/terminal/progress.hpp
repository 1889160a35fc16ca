#pragma once

#include <map>
#include <string>

#include "cli/terminal/console.hpp"
#include "muster/session.hpp"
#include "runtime/text.hpp"
#include "status/report.hpp"

namespace muster::cli {

/// Tells the user how a session is doing, on stderr: a live block during start-up on a terminal, and lines elsewhere.
class Progress {
 public:
  /// The times are for events that have happened elsewhere, or earlier.
  Progress(Console& console, std::string session, WallTime started = std::chrono::system_clock::now())
      : console_(console), session_(std::move(session)), started_(started) {}

  void show(const Event& event, WallTime time = std::chrono::system_clock::now());
  /// Keeps the block's clock going, until start-up is over.
  Task<> tick();

  /// It leaves out the addresses, and the steps that take no time.
  bool is_brief = false;

 private:
  struct Known {
    Member member;
    int probe_reports = 0;
    TimePoint last_report;
  };

  void member_changed(const Member& member);
  void draw();

  Console& console_;
  std::string session_;
  WallTime started_;
  bool starting_ = true;
  bool ending_ = false;
  /// The unit and the detail of the last wait that was said.
  std::pair<std::string, std::string> last_wait_;
  std::map<std::string, std::map<std::string, Known>> units_;
};

}  // namespace muster::cli
