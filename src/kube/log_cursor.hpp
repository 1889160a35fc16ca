#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/text.hpp"

namespace muster::kube {

/// The line that stands in a program's output where some of it may have been lost.
std::string gap_marker(std::string_view reason);

/// What the readers of a container that Kubernetes restarts in place have passed on. A request does not say which of
/// the container's runs it has reached, so they tell by the lines' times.
struct SharedLog {
  struct Span {
    int reader;
    WallTime from;
    WallTime to;
  };
  std::vector<Span> spans;
  int readers = 0;
};

/// Makes one container's log, read with timestamps over any number of connections, come out once. It does no I/O.
///
/// The API resumes only at whole seconds, so a new connection replays lines. They are recognised by timestamp, text
/// and count. A replay that shares no line with what was seen means that the node has rotated the file: a gap.
class LogCursor {
 public:
  /// With `shared`, which must outlive it, a replay that shares no line is the next run, and no gap.
  explicit LogCursor(SharedLog* shared = nullptr) : shared_(shared), id_(shared == nullptr ? 0 : ++shared->readers) {}

  /// Begins a connection, and returns the `sinceTime` to ask for; nothing means the start.
  std::optional<WallTime> begin();
  /// The program's new output in `bytes`, valid until the next call. An unfinished line is held back.
  std::string_view feed(std::string_view bytes);
  /// What is held back. If nothing more can come, it is the program's last line.
  [[nodiscard]] std::string unfinished_line() const;

  /// What the kubelet wrote into this connection in place of the log, if anything.
  [[nodiscard]] std::string complaint() const;
  /// When the node stored the newest line.
  [[nodiscard]] std::optional<WallTime> newest() const { return newest_; }

 private:
  void take(std::string_view line);
  /// False if another reader has passed on the line of that time.
  bool claim(WallTime time);

  SharedLog* shared_;
  int id_;
  /// The span that this connection is adding to.
  std::optional<std::size_t> span_;

  std::string held_;
  std::string output_;
  std::string complaint_;
  std::optional<WallTime> newest_;
  /// Hashes of the lines of the last two seconds: a container's two streams can be slightly out of order.
  std::map<std::chrono::sys_seconds, std::vector<std::size_t>> recent_;
  std::unordered_map<std::size_t, std::size_t> to_skip_;
  bool expects_overlap_ = false;
  /// Within a line that is too long to hold, whose later pieces have no timestamp.
  std::optional<WallTime> inside_line_;
};

}  // namespace muster::kube
