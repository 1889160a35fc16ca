#pragma once

#include <functional>
#include <optional>
#include <string>

#include "kube/client.hpp"
#include "kube/log_cursor.hpp"

namespace muster::kube {

struct ContainerRef {
  std::string namespace_name;
  std::string pod;
  std::string container;
};

/// Reads the log of one started container: each line once, through cuts and outages, with a marker for what is lost.
class LogFollower {
 public:
  struct Options {
    std::optional<WallTime> since;
    std::optional<std::int64_t> tail;
    /// Some kubelets stop following, without a word, when they rotate the file. That happens within 10 s of a write,
    /// so a stream that has gone quiet for this long is resumed once.
    Duration quiet_limit = std::chrono::seconds(15);
    /// For a container that is restarted in place; and whether to read its run before the current one, in
    /// which case a refusal is thrown.
    SharedLog* shared = nullptr;
    bool previous = false;
    /// How long an ended container's log is waited for while its node does not serve it, as a new node may not. The
    /// reason is told once.
    Duration node_patience{};
    Notice delayed;
  };
  using Output = std::function<Task<>(std::string_view bytes)>;

  LogFollower(Client& client, ContainerRef container, Options options, Output output);

  /// As `LogCursor::skip_until`.
  void skip_until(WallTime time) { cursor_.skip_until(time); }
  /// Returns when the container has ended and all of its log was passed on.
  Task<> run();
  /// Tells it that the container has ended. Said before `run`, it reads what is there now.
  void container_ended() noexcept { ended_.set(); }
  void container_restarted() noexcept { restarted_.notify(); }
  /// Tells it that the pod may soon be gone, so that the open stream may be the last chance.
  void pod_going(bool going = true) noexcept { going_ = going; }
  /// After this it opens no new connection, which could reach another pod of the same name.
  void pod_removed() noexcept {
    removed_ = true;
    ended_.set();
  }
  [[nodiscard]] std::optional<WallTime> newest() const { return cursor_.newest(); }
  [[nodiscard]] std::optional<WallTime> oldest() const { return cursor_.oldest(); }
  /// Waits until the node is sending the log, after which deleting the pod loses nothing; or until `run` is done.
  Task<> attached();

 private:
  /// Reads one connection. Returns whether it gave all that the node had.
  Task<bool> read_connection(bool follow);
  Task<> silence(Duration limit, bool follow);

  Client& client_;
  ContainerRef container_;
  Options options_;
  Output output_;
  LogCursor cursor_;
  Latch ended_;
  Notifier restarted_;
  bool going_ = false;
  bool removed_ = false;
  bool attached_ = false;
  Notifier attached_changed_;
};

}  // namespace muster::kube
