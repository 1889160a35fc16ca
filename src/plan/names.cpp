#include "plan/names.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr std::array<std::pair<std::string_view, int>, 16> signals{{
    {"HUP", SIGHUP},
    {"INT", SIGINT},
    {"QUIT", SIGQUIT},
    {"ILL", SIGILL},
    {"ABRT", SIGABRT},
    {"BUS", SIGBUS},
    {"FPE", SIGFPE},
    {"KILL", SIGKILL},
    {"USR1", SIGUSR1},
    {"SEGV", SIGSEGV},
    {"USR2", SIGUSR2},
    {"PIPE", SIGPIPE},
    {"ALRM", SIGALRM},
    {"TERM", SIGTERM},
    {"XCPU", SIGXCPU},
    {"WINCH", SIGWINCH},
}};

bool is_lower_or_digit(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); }

bool is_word(std::string_view text, std::string_view inner) {
  return !text.empty() && text.size() <= 63 && is_lower_or_digit(text.front()) && is_lower_or_digit(text.back()) &&
         std::all_of(text.begin(), text.end(),
                     [&](char c) { return is_lower_or_digit(c) || contains(inner, {&c, 1}); });
}

/// Edits between two words, where swapping neighbours counts as one.
std::size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      cost[i][j] =
          i == 0 || j == 0
              ? i + j
              : std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

bool is_dns_label(std::string_view name) { return is_word(name, "-"); }

bool is_label_value(std::string_view value) { return value.empty() || is_word(lower_case(value), "-_."); }

bool is_label_key(std::string_view key) {
  const std::size_t slash = key.find('/');
  if (slash == std::string_view::npos) return !key.empty() && is_label_value(key);
  const std::vector<std::string> prefix = split(key.substr(0, slash), '.');
  return slash > 0 && slash <= 253 && std::all_of(prefix.begin(), prefix.end(), is_dns_label) &&
         slash + 1 < key.size() && is_label_value(key.substr(slash + 1));
}

std::string replica_name(std::string_view role, int index) { return std::string(role) + "-" + std::to_string(index); }

std::optional<std::pair<std::string, int>> split_replica_name(std::string_view name) {
  const std::size_t dash = name.rfind('-');
  if (dash == std::string_view::npos) return std::nullopt;
  const auto index = static_cast<int>(parse_integer(name.substr(dash + 1)).value_or(-1));
  if (replica_name(name.substr(0, dash), index) != name) return std::nullopt;
  return std::pair(std::string(name.substr(0, dash)), index);
}

std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& choices) {
  const std::string typed = lower_case(word.substr(0, 100));
  // Of two that are equally near, one that begins with the word wins, as `gpus` does over `cpu` for `gpu`.
  const auto cost = [&](const std::string& choice) {
    return std::pair(distance(typed, lower_case(choice)), !lower_case(choice).starts_with(typed));
  };
  const auto best =
      std::min_element(choices.begin(), choices.end(), [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
  if (best == choices.end()) return std::nullopt;
  // Any word of two letters is only two edits from any other.
  const std::size_t edits = cost(*best).first;
  return edits < typed.size() && edits <= std::max<std::size_t>(2, typed.size() / 3) ? std::optional(*best)
                                                                                     : std::nullopt;
}

std::string suggest(std::string_view word, const std::vector<std::string>& choices) {
  if (choices.empty()) return "there are none";
  const std::optional<std::string> near = nearest(word, choices);
  return near ? "did you mean \"" + *near + "\"?" : "choose from " + join(choices, ", ");
}

std::string signal_name(int number) {
  for (const auto& [name, known] : signals) {
    if (known == number) return std::string(name);
  }
  return std::to_string(number);
}

std::optional<int> parse_signal(std::string_view name) {
  if (name.starts_with("SIG")) name.remove_prefix(3);
  for (const auto& [known, number] : signals) {
    if (known == name) return number;
  }
  return std::nullopt;
}

}  // namespace muster
