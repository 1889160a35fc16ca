#include "cli/parser/completion.hpp"

#include <fmt/core.h>

#include "runtime/text.hpp"

namespace muster::cli {
namespace {

std::string for_bash(const Vocabulary& vocabulary) {
  std::string commands;
  std::string cases;
  for (const auto& [command, flags] : vocabulary) {
    commands += command + " ";
    cases += fmt::format("    {}:-*) words='{}' ;;\n", command, join(flags, " "));
  }
  return fmt::format(R"sh(_muster() {{
  local typed=${{COMP_WORDS[COMP_CWORD]}} words='' place=() i
  for ((i = 2; i < COMP_CWORD; i++)); do
    case ${{COMP_WORDS[i]}} in
      --local) place+=(--local) ;;
      -n | --namespace | --context | --kubeconfig) place+=("${{COMP_WORDS[i]}}" "${{COMP_WORDS[i + 1]}}") ;;
    esac
  done
  if ((COMP_CWORD == 1)); then words='{}'; else case ${{COMP_WORDS[1]}}:$typed in
{}    get:* | logs:* | delete:* | fetch:* | exec:* | forward:*) words=$("${{COMP_WORDS[0]}}" list "${{place[@]}}" -o name 2>/dev/null) ;;
    completion:*) words='bash zsh fish' ;;
  esac; fi
  COMPREPLY=($(compgen -W "$words" -- "$typed"))
}}
complete -o default -F _muster muster
)sh",
                     commands, cases);
}

std::string for_fish(const Vocabulary& vocabulary) {
  std::string script =
      "complete -c muster -f -n '__fish_seen_subcommand_from get logs delete fetch exec forward' "
      "-a '(muster list -o name 2>/dev/null)'\n";
  for (const auto& [command, flags] : vocabulary) {
    script += fmt::format("complete -c muster -f -n __fish_use_subcommand -a {}\n", command);
    for (const std::string& flag : flags) {
      script += fmt::format("complete -c muster -n '__fish_seen_subcommand_from {}' -l {}\n", command, flag.substr(2));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const std::string& shell, const Vocabulary& vocabulary) {
  if (shell == "fish") return for_fish(vocabulary);
  return (shell == "zsh" ? "#compdef muster\nautoload -Uz bashcompinit && bashcompinit\n" : "") + for_bash(vocabulary);
}

}  // namespace muster::cli
