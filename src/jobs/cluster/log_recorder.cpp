#include "jobs/cluster/log_recorder.hpp"

#include <bzlib.h>
#include <fmt/core.h>

#include <algorithm>

#include "runtime/at_exit.hpp"
#include "status/complaint.hpp"
#include "status/report.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {
using std::chrono::floor;
using std::chrono::seconds;

constexpr std::size_t start_size = std::size_t{64} << 10;
/// Few logs pack so well that a record could hold more than this.
constexpr std::size_t most_held = std::size_t{24} << 20;
constexpr std::size_t largest_unpacked = std::size_t{128} << 20;
constexpr std::size_t widest_line = std::size_t{32} << 10;
/// Larger pieces pack no better, and would leave more of the room unused.
constexpr std::size_t piece_size = 400'000;
/// How many of each source's last lines are brought back from a gap, and what the failed one and all others may take.
constexpr std::int64_t last_lines_kept = 200;
constexpr std::size_t widest_last_line = 2000;
constexpr std::size_t room_for_last_lines = 100'000;
/// A bar that so many other blocks have followed keeps its row, and goes on in a new one.
constexpr std::ptrdiff_t furthest_redraw = 2000;

std::int64_t count_lines(std::string_view text) { return std::count(text.begin(), text.end(), '\n'); }

/// Writes the text of one piece. Times are whole seconds, since finer ones would cost more than the lines.
class Piece {
 public:
  void add(const LogLines& lines) {
    const std::int64_t second = floor<seconds>(lines.time.time_since_epoch()).count();
    if (second != second_ || text_.empty()) text_ += fmt::format("@{}\n", second - std::exchange(second_, second));
    for_each_line(lines.text, [&](std::string_view line) {
      text_ += stream_letters.at(static_cast<std::size_t>(lines.stream));
      text_.append(lines.source).append(" ").append(line).append("\n");
    });
  }

  /// On lines full of figures, bzip2 packs a quarter tighter than gzip, and as tightly as xz in a fifth of its time.
  std::string packed() && {
    if (text_.empty()) return "";
    // The next piece counts its time from zero again.
    text_ += fmt::format("@{}\n", -second_);
    std::string bytes(text_.size() + (text_.size() / 100) + 600, '\0');
    unsigned size = bytes.size();
    const int block_size = static_cast<int>(std::min<std::size_t>(9, 1 + (text_.size() / 100'000)));
    if (BZ2_bzBuffToBuffCompress(bytes.data(), &size, text_.data(), text_.size(), block_size, 0, 0) != BZ_OK)
      throw Error("its lines could not be packed");
    bytes.resize(size);
    return bytes;
  }

 private:
  std::string text_;
  std::int64_t second_ = 0;
};

/// Takes one piece off the front of `packed`.
void expand_piece(std::string_view& packed, std::string& text) {
  bz_stream stream{.next_in = const_cast<char*>(packed.data()), .avail_in = static_cast<unsigned>(packed.size())};
  int result = BZ2_bzDecompressInit(&stream, 0, 0);
  const AtExit finish([&] { BZ2_bzDecompressEnd(&stream); });
  for (std::string part(piece_size, '\0');
       result == BZ_OK && stream.avail_out == 0 && text.size() < largest_unpacked;) {
    stream.next_out = part.data();
    stream.avail_out = part.size();
    result = BZ2_bzDecompress(&stream);
    text.append(part, 0, part.size() - stream.avail_out);
  }
  if (result != BZ_STREAM_END) throw Error("the lines in the job's record are damaged");
  packed.remove_prefix(packed.size() - stream.avail_in);
}

}  // namespace

LogRecorder::Gap::Gap() : last(last_lines_kept, widest_last_line + 1) {}

void LogRecorder::Gap::add(const Block& block) {
  if (counts.empty()) time = block.time;
  counts[block.source] += count_lines(block.text);
  last.add({block.source, block.stream, block.time, block.text});
}

void LogRecorder::hear(const Event& event) {
  hear({told_event_source, Stream::merged, std::chrono::system_clock::now(), to_json_text(to_json(event)) + "\n"});
}

void LogRecorder::hear(const LogLines& lines) {
  if (lines.text.empty()) return;
  Block block{std::string(is_event(lines) ? told_event_source : lines.source), lines.stream, lines.time};
  last_lines_.try_emplace(block.source, lines_to_judge).first->second.add(lines.text);
  std::string_view text = lines.text;
  if (lines.redraws) {
    take_back_last_line(lines);
    text.remove_prefix(text.substr(0, text.size() - 1).rfind('\n') + 1);
  }
  while (!text.empty()) {
    const std::size_t whole = text.substr(0, widest_line + 1).rfind('\n') + 1;
    block.text = whole > 0 ? std::string(text.substr(0, whole))
                           : valid_utf8(text.substr(0, widest_line)) + " [muster: cut here]\n";
    text.remove_prefix(whole > 0 ? whole : std::min(text.find('\n'), text.size() - 1) + 1);
    add(block);
  }
}

void LogRecorder::add(Block block) {
  const bool is_of_start = start_cost_ < start_size && end_.empty() && gap_.counts.empty();
  (is_of_start ? start_cost_ : end_cost_) += block.cost();
  (is_of_start ? start_ : end_).push_back(std::move(block));
  for (; end_cost_ > most_held; end_.pop_front()) {
    end_cost_ -= end_.front().cost();
    gap_.add(end_.front());
  }
}

void LogRecorder::take_back_last_line(const LogLines& redrawn) {
  const auto is_its_stream = [&](const Block& each) {
    return each.source == redrawn.source && each.stream == redrawn.stream;
  };
  for (const auto& [blocks, cost] : {std::tie(end_, end_cost_), std::tie(start_, start_cost_)}) {
    const auto furthest = blocks.rbegin() + std::min(std::ssize(blocks), furthest_redraw);
    const auto found = std::find_if(blocks.rbegin(), furthest, is_its_stream);
    if (found == furthest && furthest == blocks.rend() && gap_.counts.empty()) continue;
    if (found == furthest) return;
    cost -= found->cost();
    found->text.resize(std::string_view(found->text).substr(0, found->text.size() - 1).rfind('\n') + 1);
    found->text.empty() ? void(blocks.erase(std::next(found).base())) : void(cost += found->cost());
    return;
  }
}

std::vector<std::string> LogRecorder::last_lines_of(const std::string& source) const {
  const auto found = last_lines_.find(source);
  return found == last_lines_.end() ? std::vector<std::string>() : found->second.get();
}

std::string LogRecorder::pack_blocks(const Blocks::const_iterator& first, const Blocks::const_iterator& last) {
  Piece piece;
  std::for_each(first, last, [&](const Block& each) { piece.add({each.source, each.stream, each.time, each.text}); });
  return std::move(piece).packed();
}

std::string LogRecorder::pack_gap(const Blocks::const_iterator& after, const std::string& failed) const {
  Gap gap = gap_;
  std::for_each(end_.begin(), after, [&](const Block& each) { gap.add(each); });
  std::map<std::string_view, std::int64_t> later;
  std::for_each(after, end_.end(), [&](const Block& each) { later[each.source] += count_lines(each.text); });

  std::vector<LogLines> rescued;
  std::map<std::string_view, std::size_t> used;
  const std::vector<LogLines> last = gap.last.lines();
  for (auto line = last.rbegin(); line != last.rend(); ++line) {
    const std::size_t share = line->source == failed ? room_for_last_lines : room_for_last_lines / gap.counts.size();
    used[line->source] += line->text.size();
    if (++later[line->source] > last_lines_kept || used[line->source] > share) continue;
    --gap.counts[std::string(line->source)];
    rescued.push_back(*line);
  }
  Piece piece;
  for (const auto& [source, count] : gap.counts) {
    if (count > 0 && source != told_event_source)
      piece.add(
          {source, Stream::merged, gap.time, gap_marker("the job's record leaves out " + counted(count, "line"))});
  }
  std::for_each(rescued.rbegin(), rescued.rend(), [&](LogLines line) {
    const std::string cut = valid_utf8(line.text.substr(0, widest_last_line)) + " [muster: cut here]\n";
    if (line.text.size() > widest_last_line + 1) line.text = cut;
    piece.add(line);
  });
  return std::move(piece).packed();
}

std::string LogRecorder::pack(std::size_t room, const std::string& failed) const {
  std::string packed = pack_blocks(start_.begin(), start_.end());
  // The pieces of the end, with the last one first, and where each begins.
  std::vector<std::pair<std::string, Blocks::const_iterator>> pieces;
  std::size_t size = packed.size();
  for (auto first = end_.end(); first != end_.begin() && size <= room;) {
    const auto last = first;
    for (std::size_t taken = 0; first != end_.begin() && taken < piece_size;) taken += (--first)->text.size();
    size += pieces.emplace_back(pack_blocks(first, last), first).first.size();
  }
  std::string gap;
  while (true) {
    if (size <= room) gap = pack_gap(pieces.empty() ? end_.end() : pieces.back().second, failed);
    if (size + gap.size() <= room) break;
    if (pieces.empty()) throw Error("its spec and its status leave no room for its lines");
    size -= pieces.back().first.size();
    pieces.pop_back();
  }
  packed += gap;
  std::for_each(pieces.rbegin(), pieces.rend(), [&](const auto& piece) { packed += piece.first; });
  return packed;
}

std::string unpack_lines(std::string_view packed) {
  std::string text;
  while (!packed.empty()) expand_piece(packed, text);
  std::string frames;
  std::int64_t second = 0;
  for_each_line(text, [&](std::string_view line) {
    constexpr std::int64_t furthest = 9'000'000'000;  // Nanoseconds overflow beyond this many seconds.
    if (line.starts_with('@')) {
      second += std::clamp(parse_integer(line.substr(1)).value_or(0), -furthest, furthest);
      return;
    }
    const std::size_t space = line.find(' ');
    const std::size_t stream = line.empty() ? std::string_view::npos : stream_letters.find(line.front());
    if (space == std::string_view::npos || stream == std::string_view::npos || std::abs(second) > furthest)
      throw Error("the lines in the job's record are damaged");
    append_frame(frames, {line.substr(1, space - 1),
                          static_cast<Stream>(stream),
                          WallTime(seconds(second)),
                          {line.data() + space + 1, line.size() - space}});
  });
  return frames;
}

}  // namespace muster
