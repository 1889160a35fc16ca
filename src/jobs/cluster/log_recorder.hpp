#pragma once

// Chooses the lines that a job's record keeps, and packs them. docs/state.md has the format. No I/O.

#include <deque>
#include <map>
#include <string>

#include "logs/lines.hpp"
#include "logs/tails.hpp"
#include "muster/session.hpp"
#include "runtime/text.hpp"

namespace muster {

/// Gathers a job's lines and events. Of a log that is too long, it keeps the start, the end, and each source's last
/// lines. Of a progress bar it keeps the last state.
class LogRecorder {
 public:
  /// It also takes the frames in which a saved log has its events.
  void hear(const LogLines& lines);
  void hear(const Event& event);
  [[nodiscard]] std::vector<std::string> last_lines_of(const std::string& source) const;

  /// Gives at most `room` bytes, and marks each gap with its size. The last lines of `failed` come before those of the
  /// other sources. This takes up to a second or two, so call it on a copy in another thread.
  [[nodiscard]] std::string pack(std::size_t room, const std::string& failed) const;

 private:
  struct Block {
    std::string source;
    Stream stream;
    WallTime time;
    std::string text;
    [[nodiscard]] std::size_t cost() const { return sizeof(Block) + text.size(); }
  };
  using Blocks = std::deque<Block>;

  /// What is left out between the start and the end.
  struct Gap {
    Gap();
    void add(const Block& block);

    std::map<std::string, std::int64_t> counts;
    Tails last;
    WallTime time;
  };

  void add(Block block);
  void take_back_last_line(const LogLines& redrawn);
  static std::string pack_blocks(const Blocks::const_iterator& first, const Blocks::const_iterator& last);
  /// The markers, and the last lines of those sources that have few in the blocks from `after` on.
  [[nodiscard]] std::string pack_gap(const Blocks::const_iterator& after, const std::string& failed) const;

  Blocks start_;
  std::size_t start_cost_ = 0;
  Gap gap_;
  Blocks end_;
  std::size_t end_cost_ = 0;
  std::map<std::string, LastLines, std::less<>> last_lines_;
};

/// Undoes `pack`, and gives the frames of a saved log, without its header. It blocks. Throws `Error` for damaged bytes.
std::string unpack_lines(std::string_view packed);

}  // namespace muster
