#include "jobs/project/pyproject.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "jobs/project/toml_library.hpp"
#include "muster/error.hpp"
#include "plan/document.hpp"

namespace muster {
namespace {

/// Each dot of a key makes a table. toml++ recurses into those without a limit, so this keeps it within its stack.
constexpr std::ptrdiff_t most_dots = 10'000;

}  // namespace

Json parse_toml(std::string_view bytes, const std::string& file) try {
  if (std::count(bytes.begin(), bytes.end(), '.') > most_dots)
    throw InputError(fmt::format("{}: it has more than {} dots, which is the limit for TOML", file, most_dots));
  const toml::table table = toml::parse(as_utf8_lines(bytes));
  std::ostringstream text;
  text << toml::json_formatter(table, toml::json_formatter::default_flags & ~toml::format_flags::indentation);
  std::optional<Json> document = parse_json(text.str());
  if (!document) throw InputError(file + ": its tables and lists nest too deeply");
  return std::move(*document);
} catch (const toml::parse_error& error) {
  throw InputError(fmt::format("{}:{}: {}", file, error.source().begin.line, error.description()));
}

}  // namespace muster
