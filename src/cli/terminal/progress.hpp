#pragma once

#include <map>
#include <string>

#include "cli/terminal/console.hpp"
#include "muster/session.hpp"
#include "status/report.hpp"

namespace muster::cli {

/// Tells the user how a session is doing, on stderr: a live block during start-up on a terminal, and lines elsewhere.
class Progress {
 public:
  Progress(Console& console, std::string session) : console_(console), session_(std::move(session)) {}

  void show(const Event& event);
  /// Keeps the block's clock going, until start-up is over.
  Task<> tick();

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
  TimePoint started_ = now();
  bool starting_ = true;
  bool ending_ = false;
  /// The unit and the detail of the last wait that was said.
  std::pair<std::string, std::string> last_wait_;
  std::map<std::string, std::map<std::string, Known>> units_;
};

}  // namespace muster::cli
