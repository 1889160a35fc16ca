#include "cli/parser/parser.hpp"

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/parser/completion.hpp"
#include "cli/parser/defaults.hpp"
#include "cli/parser/mistakes.hpp"
#include "runtime/text.hpp"
#include "status/exit.hpp"

namespace muster::cli {
namespace {
using Words = std::vector<std::string>;

const Command* command_named(const Command& parent, const Words& words, std::size_t at) {
  for (const Command& command : parent.commands()) {
    if (at < words.size() && command.app().get_name() == words[at]) return &command;
  }
  return nullptr;
}

/// Moves the words that are not the command's own flags to its `foreign_words`.
Words sift(const Command& command, const Words& words) {
  Words own{words.front()};
  for (std::size_t at = 1; at < words.size(); ++at) {
    const std::string& word = words[at];
    const CLI::Option* option =
        word.starts_with('-') ? command.app().get_option_no_throw(word.substr(0, word.find('='))) : nullptr;
    (option == nullptr ? *command.foreign_words : own).push_back(word);
    if (option != nullptr && option->get_items_expected_max() > 0 && !contains(word, "=") && at + 1 < words.size())
      own.push_back(words[++at]);
  }
  return own;
}

void add_flags_of(const Command& command, Words& flags) {
  for (const std::string& name : command.long_flags()) {
    if (std::count(flags.begin(), flags.end(), "--" + name) == 0) flags.push_back("--" + name);
  }
  for (const Command& inner : command.commands()) add_flags_of(inner, flags);
}

Vocabulary vocabulary_of(const Command& parent) {
  Vocabulary vocabulary;
  for (const Command& command : parent.commands()) {
    if (!command.app().get_group().empty()) add_flags_of(command, vocabulary[command.app().get_name()]);
  }
  return vocabulary;
}

/// The innermost command that the command line has named.
const Command& chosen_in(const Command& muster) {
  const auto is_named = [](const Command& command) { return command.app().parsed(); };
  for (const Command* chosen = &muster;;) {
    const auto inner = std::find_if(chosen->commands().begin(), chosen->commands().end(), is_named);
    if (inner == chosen->commands().end()) return *chosen;
    chosen = &*inner;
  }
}

/// For an unknown command or flag, a message that leads to the right one.
std::optional<std::string> explain_stray_word(const Command& muster) {
  const Words strays = muster.app().remaining(true);
  const Command& chosen = chosen_in(muster);
  if (strays.empty() || strays.front() == "--") return std::nullopt;
  const std::string word = strays.front().substr(0, strays.front().find('='));
  Words known;
  if (word.starts_with('-') && &chosen == &muster)
    return "name a command first; its flags, such as " + word + ", follow it";
  if (word.starts_with('-')) {
    add_flags_of(chosen, known);
    return explain_unknown_flag(word, known, chosen.what_follows_dashes);
  }
  for (const auto& entry : vocabulary_of(chosen)) known.push_back(entry.first);
  if (known.empty()) return std::nullopt;
  return &chosen == &muster ? explain_unknown_command(word, known)
                            : "unknown command \"" + word + "\"; choose from " + join(known, ", ");
}

std::string help_command_for(const Command& chosen) {
  std::string words = "--help";
  for (const CLI::App* app = &chosen.app(); app != nullptr; app = app->get_parent())
    words.insert(0, app->get_name() + " ");
  return words;
}

}  // namespace

Request parse(Words arguments, const std::function<void(Command& muster)>& declare_commands) {
  Request request;
  CLI::App app(
      "muster brings up a distributed compute cluster on Kubernetes or on this machine, shows every log line,\n"
      "says why something failed, and leaves nothing behind.\n",
      "muster");
  app.set_version_flag("--version", "muster " MUSTER_VERSION);
  app.require_subcommand(0, 1);
  app.option_defaults()->take_last();  // As in kubectl.
  Command muster(app, request.verbose);
  declare_commands(muster);
  std::string shell;
  Command& completion = muster.add_command("completion", "Print a shell's completion script",
                                           {"source <(muster completion bash)", "muster completion fish | source"});
  completion.add("shell", shell, "The shell").required().one_of({"bash", "zsh", "fish"});
  app.footer(
      "Examples:\n  muster run train.py --local --workers 2\n  muster up --local examples/hello.yaml\n  muster help "
      "run");

  const bool is_bare = arguments.empty();
  Words words = in_own_words(std::move(arguments));
  const Command* named = command_named(muster, words, 0);
  // These are kept from CLI11, which would read a word such as [a,b] as a list.
  const auto dashes =
      named != nullptr && named->after_dashes != nullptr ? std::find(words.begin(), words.end(), "--") : words.end();
  const Words after_dashes(dashes == words.end() ? dashes : dashes + 1, words.end());
  words.erase(dashes, words.end());
  if (named != nullptr && named->foreign_words != nullptr && command_named(*named, words, 1) == nullptr)
    words = sift(*named, words);
  Words defaults;
  try {
    // They come first, so that the command line's own flags outrank them.
    if (named != nullptr && named->commands().empty() && std::count(words.begin(), words.end(), "--help") == 0) {
      defaults = project_defaults(*named, *command_named(muster, {"run"}, 0));
      words.insert(words.begin() + 1, defaults.begin(), defaults.end());
    }
    app.parse(Words(words.rbegin(), words.rend()));
    const Command& chosen = chosen_in(muster);
    if (&chosen == &completion) {
      std::cout << completion_script(shell, vocabulary_of(muster));
      return {0};
    }
    if (!chosen.run) throw CLI::RequiredError("A command");
    if (chosen.after_dashes != nullptr)
      chosen.after_dashes->insert(chosen.after_dashes->end(), after_dashes.begin(), after_dashes.end());
    request.run = chosen.run;
    request.passes_on_status = chosen.passes_on_status;
  } catch (const CLI::Success& asked) {
    request.exit_status = app.exit(asked);
  } catch (const CLI::ParseError& error) {
    std::cerr << (is_bare ? app.help()
                          : "muster: " + printable(explain_stray_word(muster).value_or(error.what())) + "\nSee `" +
                                help_command_for(chosen_in(muster)) + "`.\n");
    if (!defaults.empty()) std::cerr << "pyproject.toml has added: " << printable(join(defaults, " ")) << "\n";
    request.exit_status = status_bad_input;
  } catch (const Error& error) {
    std::cerr << "muster: error: " << printable(error.what()) << "\n";
    request.exit_status = status_bad_input;
  }
  return request;
}

}  // namespace muster::cli
