#pragma once

#include "agent/child/backlog.hpp"
#include "agent/child/spool.hpp"
#include "agent/protocol/link.hpp"

namespace muster::agent {

/// What stands between one program and whoever follows it. A kept program is followed by one coordinator after
/// another, and any other by one client only.
class Run {
 public:
  /// Its output goes through `folder`, if there is one.
  Run(std::string folder, bool is_kept) : spool_(std::move(folder), {}), is_kept_(is_kept) {}

  // The program's side.
  void start();
  Task<> add(Stream stream, std::string_view bytes);
  /// It overtakes the output.
  void warn(Message warning);
  void end(Ending ending);
  /// Waits until a client or the agent wants that much. A client that has gone for good wants its end.
  Task<> until_urged(Urge urge);
  Task<> until_interrupted();

  /// Sends all that has not been confirmed, up to the ending, and takes the client's urges.
  Task<> report_to(Channel& channel);
  /// The agent wants its end, although no client has asked for that.
  void interrupt(Urge urge);
  /// Waits until its last client has had all, or has given it up.
  Task<> until_forgotten();

  [[nodiscard]] bool has_started() const noexcept { return has_started_; }
  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }
  [[nodiscard]] bool is_interrupted() const noexcept { return interruption_ != Urge::none; }
  [[nodiscard]] bool is_asked_to_stop() const noexcept { return urged_ != Urge::none; }
  /// Whether a client is there, and has yet to be sent the ending.
  [[nodiscard]] bool is_reporting() const noexcept { return is_reporting_; }
  [[nodiscard]] std::int64_t silent_ms() const { return (now() - last_output_) / std::chrono::milliseconds(1); }
  [[nodiscard]] Offsets sent() const noexcept { return backlog_.sent(); }
  [[nodiscard]] const Ending& ending() const noexcept { return ending_; }

  /// It is notified whenever any of the above changes.
  Notifier changed;

 private:
  Task<> send_all(Channel& channel);
  Task<> send_warnings(Channel& channel);
  Task<> heed(Channel& channel);

  Spool spool_;
  Backlog backlog_;
  bool is_kept_;
  std::deque<Message> warnings_;
  Ending ending_;
  TimePoint last_output_ = now();
  Urge urged_ = Urge::none;
  Urge interruption_ = Urge::none;
  bool has_started_ = false;
  bool has_ended_ = false;
  bool is_reporting_ = false;
  bool is_forgotten_ = false;
  bool has_told_of_cap_ = false;
  Semaphore one_client_{1};
};

}  // namespace muster::agent
