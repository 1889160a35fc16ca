#include "cli/terminal/debuggers.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "runtime/at_exit.hpp"
#include "runtime/text.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

constexpr Duration time_for_a_step = 500ms;
constexpr std::size_t longest_name = 200;

/// The terminal is opened anew, since stdin itself is shared with the shell and must stay as it is.
Task<std::string> read_typed_line() {
  AsyncFd terminal(open_file("/proc/self/fd/0", O_RDONLY | O_NOCTTY));
  std::string line;
  for (std::string_view bytes; !line.ends_with('\n'); line += bytes) {
    bytes = co_await terminal.read();
    if (bytes.empty()) co_return "\4\n";
  }
  co_return line;
}

}  // namespace

bool Debuggers::are_possible() const { return ::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1; }

Task<> Debuggers::attend(std::unique_ptr<ByteStream> debugger) {
  std::string said;
  try {
    for (std::string_view bytes; !contains(said, "\n"); said += bytes) {
      bytes = co_await debugger->read();
      if (bytes.empty() || said.size() > longest_name) co_return;
    }
    const bool has_stepped = said.starts_with('+');
    const std::string name = said.substr(has_stepped ? 1 : 0, said.find('\n') - (has_stepped ? 1 : 0));
    const bool goes_on = has_stepped && name == last_ && !is_busy_;
    if (!goes_on && !waiting_.empty()) console_.say(name + " has stopped in its debugger too, and waits for its turn");
    const auto place = waiting_.insert(goes_on ? waiting_.begin() : waiting_.end(), name);
    bool has_turn = false;
    const AtExit leave([&] {
      waiting_.erase(place);
      if (has_turn) reserved_until_ = now() + time_for_a_step;
      if (has_turn) is_busy_ = false;
      changed_.notify();
    });
    do {
      co_await changed_.until([&] { return !is_busy_ && place == waiting_.begin(); });
      if (!goes_on) co_await sleep_until(reserved_until_);
    } while (is_busy_ || place != waiting_.begin() || (!goes_on && now() < reserved_until_));
    has_turn = is_busy_ = true;
    last_ = name;
    co_await converse(*debugger, said.substr(said.find('\n') + 1));
  } catch (const Error& error) {
    console_.say(fmt::format("a debugger has ended: {}", error.what()));
  }
}

Task<> Debuggers::converse(ByteStream& debugger, std::string said) {
  bool is_asked = false;
  Notifier asked;
  const AtExit tidy([this, &is_asked] {
    console_.show_prompt("");
    if (is_asked) console_.print("\n");
  });
  const auto answer = [&]() -> Task<> {
    while (true) {
      co_await asked.until([&] { return is_asked; });
      const std::string line = co_await read_typed_line();
      is_asked = false;
      console_.show_prompt("");
      co_await debugger.write(line);
    }
  };
  const auto listen = [&]() -> Task<> {
    for (std::string_view bytes = "?"; !bytes.empty(); said += bytes = co_await debugger.read()) {
      const std::size_t whole = said.rfind('\n') + 1;
      if (whole > 0) console_.print(std::string_view(said).substr(0, whole));
      said.erase(0, whole);
      if (!said.ends_with('\0')) continue;
      said.pop_back();
      console_.show_prompt(std::exchange(said, {}));
      is_asked = true;
      asked.notify();
    }
  };
  co_await alongside(listen(), answer());
}

}  // namespace muster::cli
