#pragma once

#include <list>

#include "logs/bars.hpp"
#include "session/journal.hpp"

namespace muster {

/// The lines of one source during one run of it.
class LogSource {
 public:
  LogSource(Journal& journal, std::string name) : journal_(journal), name_(std::move(name)) {}
  LogSource(const LogSource&) = delete;
  LogSource& operator=(const LogSource&) = delete;
  ~LogSource() { flush(); }

  /// The output and the bookmark for one more writer, whose lines never mix with another's. They must not outlive the
  /// source. A launcher's lines count as the last ones only if the program has written none.
  ProcessIo new_writer(bool launcher = false);
  /// Passes on last lines that had no newline.
  void flush();
  /// For a program that had begun under an earlier coordinator. It marks a gap, unless that one has saved the program's
  /// last line or a writer has gone on with it.
  void mark_if_unread(const std::string& program);
  /// Sets `seen` once a line holds `text`.
  void look_for(std::string text) { wanted_ = std::move(text); }
  [[nodiscard]] const std::vector<std::string>& last_lines() const noexcept {
    return (last_.get().empty() ? launchers_last_ : last_).get();
  }
  [[nodiscard]] Duration silence() const { return now() - last_output_; }

  Latch seen;

 private:
  class Writer final : public Bookmark {
   public:
    Writer(LogSource& source, LastLines& last) : source_(source), last_(last) {}

    agent::Offsets resume(const std::string& program, agent::Offsets confirmed, Duration silent) override;
    Task<agent::Offsets> secure(bool has_ended) override;
    Task<> feed(Origin from, std::string_view bytes);
    void flush();

   private:
    struct Part {
      LineSplitter splitter;
      BarSplitter bars;
      /// The offset of the end of all that the splitter has been given.
      std::int64_t fed = 0;
      std::int64_t marked = 0;
      [[nodiscard]] std::int64_t passed() const { return fed - std::min(fed, std::ssize(splitter.held())); }
    };
    void pass_on(Origin from, std::string_view lines);
    void show(Origin from, const std::string& settled);
    /// Passes on a stream's last line, if that had no newline.
    void finish(Stream stream);

    LogSource& source_;
    LastLines& last_;
    std::map<Stream, Part> parts_;
    WallTime last_written_;
    /// Its name in marks. It is empty for a program that ends with this coordinator.
    std::string program_;
  };

  void note(LastLines& last, std::string_view lines);

  Journal& journal_;
  std::string name_;
  std::list<Writer> writers_;
  LastLines last_{lines_to_judge};
  LastLines launchers_last_{lines_to_judge};
  std::string wanted_;
  TimePoint last_output_ = now();
  bool has_resumed_ = false;
};

}  // namespace muster
