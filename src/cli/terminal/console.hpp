#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "logs/format.hpp"
#include "logs/output.hpp"

namespace muster::cli {

/// stdout and stderr, and on a terminal a status block that stays below what is written to them.
class Console {
 public:
  Console();

  /// Does the writing, until cancelled.
  Task<> run();
  Task<> flush();

  void print(std::string_view text);
  void print(const LogLines& lines, const LogStyle& style);
  /// Writes bytes to stderr as they are.
  void print_error(std::string_view bytes);
  /// Writes one of muster's own messages to stderr, made safe for a terminal.
  void say(std::string_view message);
  /// Replaces the status block, or removes it if there are no lines.
  void show_status(std::vector<std::string> lines);
  /// Shows a source's progress bar in a row of the block, or removes that row if `text` is empty.
  void show_bar(const std::string& source, std::string_view text);
  /// Keeps a prompt on the last row, below the lines that are printed meanwhile and in place of the block. Empty text
  /// says that the user has answered it.
  void show_prompt(std::string text);
  Task<> room();

  [[nodiscard]] bool has_status_block() const noexcept { return interactive_; }
  /// Whether both streams lead to the terminal that has the block.
  [[nodiscard]] bool is_one_screen() const noexcept { return interactive_ && !separate_err_; }
  [[nodiscard]] bool wants_colour(const std::string& choice) const;
  Output& out() noexcept { return out_; }
  Output& err() noexcept { return separate_err_ ? *separate_err_ : out_; }

 private:
  void erase_status();
  Task<> draw_status();

  Output out_;
  /// It is absent when both streams lead to one place, where two writers could tear each other's lines.
  std::optional<Output> separate_err_;
  bool interactive_;
  std::vector<std::string> status_;
  std::map<std::string, std::string> bars_;
  std::string prompt_;
  bool prompt_is_drawn_ = false;
  std::size_t drawn_lines_ = 0;
  bool status_stale_ = false;
  Notifier changed_;
};

}  // namespace muster::cli
