#include "kinds/sources/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr std::size_t longest_label = 120;

bool is_name(std::string_view text) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  return !text.empty() && std::all_of(text.begin(), text.end(), fits);
}

/// Replaces each `{{NAME}}` in the script's arguments and variables. What is put in is not read again.
void fill_in(Script& script, const std::function<std::string(const std::string&)>& value_of) {
  for (std::vector<std::string>* words : {&script.arguments, &script.options.env}) {
    for (std::string& word : *words) {
      for (std::size_t at = 0; (at = word.find("{{", at)) != std::string::npos;) {
        const std::size_t end = word.find("}}", at);
        const std::string name(end == std::string::npos ? ""
                                                        : trim(std::string_view(word).substr(at + 2, end - at - 2)));
        const std::string value = is_name(name) ? value_of(name) : "{";
        word.replace(at, is_name(name) ? end + 2 - at : 1, value);
        at += value.size();
      }
    }
  }
}

/// A backslash keeps a comma from parting two values.
std::vector<std::string> values_in(std::string_view list) {
  std::vector<std::string> values(1);
  for (std::size_t at = 0; at < list.size(); ++at) {
    if (list[at] == ',') {
      values.emplace_back();
    } else {
      values.back() += list.substr(at).starts_with("\\,") ? list[++at] : list[at];
    }
  }
  for (std::string& value : values) value = std::string(trim(value));
  return values;
}

std::string as_file_name(std::string text) {
  const auto is_odd = [](unsigned char c) {
    return std::isalnum(c) == 0 && !contains("._-+=,", std::string(1, static_cast<char>(c)));
  };
  std::replace_if(text.begin(), text.end(), is_odd, '_');
  return text.substr(0, longest_label);
}

}  // namespace

std::vector<Combination> combinations_of(const std::vector<std::string>& axes, const Script& script) {
  std::set<std::string> used;
  std::set<std::string> given;
  Script probed = script;
  fill_in(probed, [&](const std::string& name) { return *used.insert(name).first; });
  std::vector<Combination> all(1);
  for (const std::string& axis : axes) {
    const std::string name = axis.substr(0, axis.find('='));
    const std::vector<std::string> values = values_in(axis.substr(std::min(name.size() + 1, axis.size())));
    if (!is_name(name) || std::count(values.begin(), values.end(), "") > 0)
      throw InputError(fmt::format("--each takes NAME=a,b,c with no empty value, not \"{}\"", axis));
    if (!given.insert(name).second) throw InputError(fmt::format("--each names {} twice", name));
    if (all.size() * values.size() > most_combinations)
      throw InputError(fmt::format("a sweep can have at most {} runs", most_combinations));
    for (const Combination& before : std::exchange(all, {})) {
      for (const std::string& value : values) {
        Combination& next = all.emplace_back(before);
        next.values.emplace_back(name, value);
        next.label += fmt::format("{}{}={}", next.label.empty() ? "" : ",", name, value);
      }
    }
  }
  for (const std::string& name : used) {
    if (!given.contains(name))
      throw InputError(fmt::format("an argument has {{{{{0}}}}}, but no --each gives values for {0}", name));
  }
  for (const std::string& name : given) {
    if (!used.contains(name))
      throw InputError(
          fmt::format("no argument has {{{{{0}}}}}; write it as in `-- train.py --{0} {{{{{0}}}}}`", name));
  }
  std::set<std::string> taken;
  std::map<std::string, int> last_numbers;
  for (Combination& each : all) {
    const std::string plain = each.label = as_file_name(each.label);
    int& number = last_numbers.emplace(lower_case(plain), 1).first->second;
    while (!taken.insert(lower_case(each.label)).second) each.label = fmt::format("{}~{}", plain, ++number);
  }
  return all;
}

Script with_values(Script script, const Combination& combination) {
  const Labels values(combination.values.begin(), combination.values.end());
  fill_in(script, [&](const std::string& name) { return values.at(name); });
  script.options.results += "/" + combination.label;
  // What the setup has written beside the code goes with the rest of the last run.
  script.setup.commands_checksum += "-" + random_token(8);
  return script;
}

}  // namespace muster
