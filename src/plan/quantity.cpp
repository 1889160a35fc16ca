#include "plan/quantity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "runtime/text.hpp"

namespace muster {
namespace {

std::optional<long double> scale_of(std::string_view suffix) {
  constexpr std::string_view binary = "KMGTPE";
  constexpr std::string_view decimal = "num.kMGTPE";
  if (suffix.empty()) return 1;
  if (suffix.size() == 2 && suffix[1] == 'i' && contains(binary, suffix.substr(0, 1))) {
    return std::pow(1024.0L, binary.find(suffix[0]) + 1);
  }
  if (suffix.size() == 1 && suffix != "." && contains(decimal, suffix)) {
    return std::pow(1000.0L, static_cast<int>(decimal.find(suffix[0])) - 3);
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  const auto exponent = parse_integer(suffix.substr(suffix.substr(1).starts_with('+') ? 2 : 1));
  if (!exponent || *exponent < -30 || *exponent > 30) return std::nullopt;
  return std::pow(10.0L, *exponent);
}

std::size_t number_length(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789."), text.size());
}

}  // namespace

std::optional<long double> parse_quantity(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const std::string_view digits = text.substr(0, number_length(text));
  double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, std::chars_format::fixed);
  const auto scale = scale_of(text.substr(digits.size()));
  if (error != std::errc() || end != digits.end() || !scale) return std::nullopt;
  return number * *scale;
}

std::int64_t count_gpus(const std::map<std::string, std::string>& amounts) {
  long double count = 0;
  for (const auto& [resource, amount] : amounts)
    count += resource.ends_with("/gpu") ? parse_quantity(amount).value_or(0) : 0;
  return static_cast<std::int64_t>(std::min(count, 1e9L));
}

std::string quantity_problem(std::string_view resource, std::string_view text) {
  const bool bytes = resource == "memory" || resource == "size" || contains(resource, "storage");
  const std::string_view digits = text.substr(0, number_length(text));
  const std::string_view suffix = trim(text.substr(digits.size()));
  const auto value = parse_quantity(text);
  if (value && bytes && suffix == "m") {
    return fmt::format("\"{}\" means thousandths of a byte; write {}Mi", text, digits);
  }
  if (value && contains(resource, "/") && *value != std::floor(*value)) return "it must be a whole number";
  if (value) return "";
  if (bytes && !digits.empty() && !suffix.empty() && contains("kmgt", lower_case(suffix.substr(0, 1)))) {
    return fmt::format("\"{}\" is not a Kubernetes quantity; write {}{:c}i", text, digits, std::toupper(suffix[0]));
  }
  return fmt::format("\"{}\" is not a Kubernetes quantity, such as {}", text, bytes ? "256Mi or 2Gi" : "2 or 100m");
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1 << 20) return fmt::format("{}Ki", (bytes + 1023) >> 10);
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1023.5 ? fmt::format("{:.0f}Mi", mebibytes) : fmt::format("{:.1f}Gi", mebibytes / 1024);
}

}  // namespace muster
