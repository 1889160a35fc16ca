#include "cli/parser/mistakes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "muster/plan.hpp"
#include "plan/names.hpp"

namespace muster::cli {

std::vector<std::string> in_own_words(std::vector<std::string> arguments) {
  const Labels synonyms{
      {"ls", "list"}, {"ps", "list"}, {"status", "get"}, {"describe", "get"}, {"version", "--version"}};
  if (!arguments.empty() && arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  if (arguments.empty()) return arguments;
  // Without a name there is nothing to get, and the status of all jobs is what was meant.
  if (arguments.size() == 1 && arguments.front() == "status") return {"list"};
  if (synonyms.contains(arguments.front())) arguments.front() = synonyms.at(arguments.front());
  return arguments;
}

std::string explain_unknown_command(const std::string& word, const std::vector<std::string>& commands) {
  // These are not taken as synonyms, since the commands that they point to change something.
  const std::vector<std::pair<std::vector<std::string>, std::string>> advice{
      {{"stop", "kill", "cancel", "down", "rm", "remove"}, "`muster delete NAME` ends a job and removes it"},
      {{"start", "apply", "create", "launch"},
       "`muster run` runs a script, `muster submit` a manifest, and `muster up` a session file"},
      {{"ssh", "sh", "shell"}, "`muster exec -it NAME -- bash` opens a shell in a replica"},
      {{"port-forward"}, "`muster forward NAME PORT` forwards a port"},
      {{"copy", "scp"}, "`muster cp` copies files to and from replicas"}};
  for (const auto& [words, text] : advice) {
    if (std::count(words.begin(), words.end(), word) > 0) return fmt::format("unknown command \"{}\"; {}", word, text);
  }
  return fmt::format("unknown command \"{}\"; {}", word, suggest(word, commands));
}

std::string explain_unknown_flag(const std::string& word, const std::vector<std::string>& flags,
                                 const std::string& what_follows_dashes) {
  const auto bare = [](const std::string& flag) {
    return flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  };
  std::vector<std::string> names;
  names.reserve(flags.size());
  for (const std::string& flag : flags) names.push_back(bare(flag));
  std::string text = "unknown flag " + word;
  const std::optional<std::string> near = nearest(bare(word), names);
  if (near) text += fmt::format("; did you mean \"--{}\"?", *near);
  if (what_follows_dashes.empty()) return text;
  return fmt::format("{}{} {} go after --, as in `… -- {}`", text, near ? " Otherwise," : ";", what_follows_dashes,
                     word);
}

}  // namespace muster::cli
