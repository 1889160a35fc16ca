#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/text.hpp"

namespace muster::kube {

/// Records which lines have been passed on by the readers of a container that Kubernetes restarts in place. The reply
/// to a log request does not say which run of the container it is from, so the readers compare timestamps.
struct SharedLog {
  struct Span {
    int reader;
    WallTime from;
    WallTime to;
  };
  std::vector<Span> spans;
  int readers = 0;
};

/// Passes on each line of one container's log exactly once, although the log is read, with timestamps, over any number
/// of connections. It does no I/O.
///
/// The API can resume only at a whole second, so a new connection replays some lines. They are recognised by their
/// timestamp, text and count. If a replay has no line in common with those already seen, the node has rotated the file,
/// and the cursor marks a gap.
class LogCursor {
 public:
  /// If `shared` is given, a replay with no line in common is taken to be the container's next run, and not a gap.
  /// `shared` must outlive the cursor.
  explicit LogCursor(SharedLog* shared = nullptr) : shared_(shared), id_(shared == nullptr ? 0 : ++shared->readers) {}

  /// Says that an earlier reader has passed on the lines up to this time. Call it first.
  void skip_until(WallTime time) { newest_ = skipped_until_ = time; }
  /// Call this for each new connection. Returns the `sinceTime` to ask for, or nothing to read from the start.
  std::optional<WallTime> begin();
  /// Returns the lines in `bytes` that are new, valid until the next call. An unfinished line is held back.
  std::string_view feed(std::string_view bytes);
  /// The unfinished line that is held back. If no more output can come, it is the program's last line.
  [[nodiscard]] std::string unfinished_line() const;

  /// The message that the kubelet sent on this connection in place of the log, if there was one.
  [[nodiscard]] std::string complaint() const;
  /// When the node stored the newest line.
  [[nodiscard]] std::optional<WallTime> newest() const { return newest_; }
  [[nodiscard]] std::optional<WallTime> oldest() const { return oldest_; }

 private:
  void take(std::string_view line);
  /// Returns false if another reader has already passed on the line with that timestamp.
  bool claim(WallTime time);

  SharedLog* shared_;
  int id_;
  /// The span that this connection is adding to.
  std::optional<std::size_t> span_;

  std::string held_;
  std::string output_;
  std::string complaint_;
  std::optional<WallTime> newest_;
  std::optional<WallTime> oldest_;
  std::optional<WallTime> skipped_until_;
  /// Hashes of the lines of the last two seconds. One second would not do, because a container's two streams can be
  /// slightly out of order.
  std::map<std::chrono::sys_seconds, std::vector<std::size_t>> recent_;
  std::unordered_map<std::size_t, std::size_t> to_skip_;
  bool expects_overlap_ = false;
  /// Set to the line's timestamp while reading a line that is too long to hold, since its later pieces have none.
  std::optional<WallTime> inside_line_;
};

}  // namespace muster::kube
