#pragma once

// How a command declares its flags. CLI11 does the parsing, but only this folder includes it, since it is slow to
// compile.

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "muster/runtime.hpp"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace muster::cli {

struct Context;

/// A flag or operand that has just been declared.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag required();
  /// It takes exactly this many words.
  Flag count(int words);
  Flag one_of(const std::vector<std::string>& choices);
  Flag between(int lowest, int highest);
  /// How help shows its value, as in `NAME=VALUE`.
  Flag form(const std::string& text);
  Flag comma_separated();
  /// These two name a flag that was declared before.
  Flag excludes(const std::string& other);
  Flag needs(const std::string& other);

 private:
  CLI::Option* option_;
};

class Command {
 public:
  using Run = std::function<Task<int>(Context&)>;

  Command(CLI::App& app, bool& verbose) : app_(app), verbose_(verbose) {}

  /// A command without a summary is left out of help and completion.
  Command& add_command(const std::string& name, const std::string& summary,
                       const std::vector<std::string>& examples = {});

  /// Makes the command's options, which live as long as it does, and says what it runs with them. That function returns
  /// muster's exit status, or throws.
  template <class Options>
  Options& runs(Task<int> (*function)(Context&, const Options&)) {
    const auto options = std::make_shared<Options>();
    run = [function, options](Context& context) { return function(context, *options); };
    return *options;
  }

  /// Help shows the flags that are declared from now on under this heading, and the headings in this order.
  void topic(std::string heading) { topic_ = std::move(heading); }
  // A name without a dash declares an operand. A flag for a list can be given several times.
  Flag add(const std::string& name, std::string& target, const std::string& help);
  Flag add(const std::string& name, std::optional<std::string>& target, const std::string& help);
  Flag add(const std::string& name, std::vector<std::string>& target, const std::string& help);
  Flag add(const std::string& name, bool& target, const std::string& help);
  Flag add(const std::string& name, int& target, const std::string& help);
  Flag add(const std::string& name, std::optional<int>& target, const std::string& help);
  Flag add(const std::string& name, std::int64_t& target, const std::string& help);
  Flag add(const std::string& name, Duration& target, const std::string& help);
  Flag add(const std::string& name, std::optional<Duration>& target, const std::string& help);
  void add_verbose();

  /// It is empty for a command that needs one of its own commands.
  Run run;
  /// Its exit status is that of a program, so its own failure has to give 125, which stands out.
  bool passes_on_status = false;
  /// It takes all of a project's defaults for `run` that it has flags for, and not only those of the place.
  bool is_like_run = false;
  /// It gets the words after `--` exactly as they are.
  std::vector<std::string>* after_dashes = nullptr;
  /// What those words are, for the message about an unknown flag.
  std::string what_follows_dashes;
  /// It gets all words that are not the command's own flags, in order.
  std::vector<std::string>* foreign_words = nullptr;

  /// The names of its own flags, without their dashes.
  [[nodiscard]] std::vector<std::string> long_flags() const;
  [[nodiscard]] CLI::App& app() const noexcept { return app_; }
  [[nodiscard]] const std::list<Command>& commands() const noexcept { return commands_; }

 private:
  Flag in_topic(CLI::Option* option);
  Flag add_duration(const std::string& name, std::function<void(Duration)> take, const std::string& help);

  CLI::App& app_;
  bool& verbose_;
  std::string topic_;
  std::list<Command> commands_;
};

}  // namespace muster::cli
