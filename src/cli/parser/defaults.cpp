#include "cli/parser/defaults.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "jobs/project/pyproject.hpp"
#include "plan/document.hpp"
#include "plan/names.hpp"
#include "runtime/file.hpp"
#include "runtime/text.hpp"

namespace muster::cli {
namespace {
using Words = std::vector<std::string>;

bool is_among(const std::string& word, const Words& words) { return std::count(words.begin(), words.end(), word) > 0; }

[[noreturn]] void refuse(const std::string& key, const std::string& problem) {
  throw InputError(fmt::format("{}: tool.muster.{}: {}", pyproject_file, key, problem));
}

std::string word_of(const std::string& key, const Json& value) {
  if (value.is_structured()) refuse(key, "expected a value, a list of values, or a table of them");
  if (value.is_double()) {
    const std::string shortest = fmt::format("{}", value.get_double());
    return shortest.find_first_of(".e") == std::string::npos ? shortest + ".0" : shortest;
  }
  return value.is_string() ? Field(value).text() : to_json_text(value);
}

/// A table gives `NAME=VALUE` for each of its entries.
Words words_of(const std::string& key, const Json& value) {
  Words words;
  if (const JsonObject* table = value.if_object()) {
    for (const auto& entry : *table) words.push_back(std::string(entry.key()) + "=" + word_of(key, entry.value()));
  } else if (const JsonArray* list = value.if_array()) {
    for (const Json& item : *list) words.push_back(word_of(key, item));
  } else {
    words.push_back(word_of(key, value));
  }
  return words;
}

}  // namespace

Words project_defaults(const Command& command, const Command& run) {
  const Words own = command.long_flags();
  if (!is_among("namespace", own) || ::access(pyproject_file, R_OK) != 0) return {};
  // A project that does not speak of muster is none of its business, however its file is written.
  const std::string text = as_utf8_lines(read_file(pyproject_file));
  if (!contains(text, "tool.muster")) return {};
  const Json document = parse_toml(text, pyproject_file);
  const JsonObject* table = Field(document)["tool"]["muster"].json().if_object();

  // These say what one run is to do, or would let a checkout decide which program gives the credentials.
  const Words not_for_projects{"help",    "main",      "watch",    "each",   "detach",
                               "dry-run", "take-over", "lifeline", "output", "kubeconfig"};
  Words known = run.long_flags();
  std::erase_if(known, [&](const std::string& flag) { return is_among(flag, not_for_projects); });
  Words flags;
  for (const auto& entry : table != nullptr ? *table : JsonObject()) {
    const std::string key = entry.key();
    const std::string flag = replace_all(key, "_", "-");
    if (is_among(flag, not_for_projects)) refuse(key, "give this on the command line instead");
    if (!is_among(flag, known)) refuse(key, "`muster run` has no such flag; " + suggest(flag, known));
    const bool applies = command.is_like_run || is_among(flag, {"namespace", "context", "local"});
    if (!applies || !is_among(flag, own)) continue;
    for (const std::string& word : words_of(key, entry.value())) {
      if (word.empty()) refuse(key, "it is empty");
      flags.push_back(fmt::format("--{}={}", flag, word));
    }
  }
  return flags;
}

}  // namespace muster::cli
