#include "jobs/project/pyproject.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <sstream>

#include "muster/error.hpp"
#include "plan/document.hpp"

namespace muster {

Json parse_toml(std::string_view bytes, const std::string& file) try {
  const toml::table table = toml::parse(as_utf8_lines(bytes));
  std::ostringstream text;
  text << toml::json_formatter(table);
  return parse_json(text.str()).value_or(nullptr);
} catch (const toml::parse_error& error) {
  throw InputError(fmt::format("{}:{}: {}", file, error.source().begin.line, error.description()));
}

}  // namespace muster
