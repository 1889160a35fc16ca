#include "cli/terminal/console.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/text.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

Fd copy_of(int fd) { return Fd(::fcntl(fd, F_DUPFD_CLOEXEC, 3)); }

bool streams_are_one() {
  struct stat out{};
  struct stat err{};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
         out.st_ino == err.st_ino;
}

/// The start of `text` that has at most that many characters.
std::string cut_to(const std::string& text, std::size_t columns) {
  const auto is_beyond = [&](unsigned char byte) { return (byte & 0xC0) != 0x80 && columns-- == 0; };
  return {text.begin(), std::find_if(text.begin(), text.end(), is_beyond)};
}

bool is_capable_terminal(int fd) { return ::isatty(fd) == 1 && environment_value("TERM") != "dumb"; }

}  // namespace

Console::Console() : out_(copy_of(STDOUT_FILENO), {}), interactive_(is_capable_terminal(STDERR_FILENO)) {
  if (!streams_are_one()) separate_err_.emplace(copy_of(STDERR_FILENO), Output::Limits{});
  // In `muster up | tee`, another program writes to the terminal, and a block that is redrawn would erase its lines.
  struct stat out{};
  if (::fstat(STDOUT_FILENO, &out) == 0 && S_ISFIFO(out.st_mode)) interactive_ = false;
}

Task<> Console::run() {
  return with_scope([this](Scope& scope) {
    if (separate_err_) scope.spawn(separate_err_->run());
    scope.spawn(draw_status());
    return out_.run();
  });
}

Task<> Console::flush() {
  bars_.clear();
  show_status({});
  co_await out_.flush();
  co_await err().flush();
}

Task<> Console::room() {
  co_await out_.room();
  co_await err().room();
}

bool Console::wants_colour(const std::string& choice) const {
  return choice == "always" ||
         (choice == "auto" && is_capable_terminal(STDOUT_FILENO) && environment_value("NO_COLOR").empty());
}

void Console::print(std::string_view text) {
  if (!separate_err_) erase_status();
  out_.write(text);
}

void Console::print(const LogLines& lines, const LogStyle& style) {
  if (!separate_err_) erase_status();
  out_.write_with([&](std::string& queue) { append_formatted(queue, lines, style); });
}

void Console::print_error(std::string_view bytes) {
  erase_status();
  err().write(bytes);
}

void Console::say(std::string_view message) { print_error("muster: " + printable(trim(message)) + "\n"); }

void Console::show_status(std::vector<std::string> lines) {
  status_ = std::move(lines);
  if (status_.empty()) erase_status();
  status_stale_ = true;
  changed_.notify();
}

void Console::show_bar(const std::string& source, std::string_view text) {
  if (text.empty() && bars_.erase(source) == 0) return;
  if (!text.empty()) bars_[source] = fmt::format("[{}] {}", source, text);
  status_stale_ = true;
  changed_.notify();
}

void Console::show_prompt(std::string text) {
  if (!text.empty()) erase_status();
  prompt_ = std::move(text);
  prompt_is_drawn_ = !prompt_.empty();
  err().write(prompt_);
  status_stale_ = true;
  changed_.notify();
}

void Console::erase_status() {
  if (drawn_lines_ == 0 && !prompt_is_drawn_) return;
  err().write(std::exchange(prompt_is_drawn_, false) ? "\r\x1b[K"
                                                     : fmt::format("\x1b[{}F\x1b[J", std::exchange(drawn_lines_, 0)));
  status_stale_ = true;
  changed_.notify();
}

Task<> Console::draw_status() {
  while (true) {
    co_await changed_.until([this] { return status_stale_; });
    if (prompt_.empty()) erase_status();
    status_stale_ = false;
    if (!prompt_.empty()) {
      if (!std::exchange(prompt_is_drawn_, true)) err().write(prompt_);
      continue;
    }
    std::vector<std::string> rows = status_;
    for (const auto& [source, bar] : bars_) rows.push_back(bar);
    winsize size{};
    ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    const std::size_t columns = size.ws_col > 1 ? size.ws_col - 1 : 79;
    drawn_lines_ = std::min<std::size_t>(rows.size(), size.ws_row > 1 ? size.ws_row - 1 : 23);
    for (std::size_t row = 0; row < drawn_lines_; ++row) {
      const std::string line = replace_all(replace_all(printable(valid_utf8(rows[row])), "\n", " "), "\t", " ");
      err().write((row < status_.size() ? "\x1b[2m" : "") + cut_to(line, columns) + "\x1b[0m\n");
    }
    co_await sleep_for(80ms);
  }
}

}  // namespace muster::cli
