#include "http/message.hpp"

#include "runtime/text.hpp"

namespace muster::http {

std::string header_value(const Headers& headers, std::string_view name) {
  for (const auto& [key, value] : headers) {
    if (lower_case(key) == name) return value;
  }
  return "";
}

void check_headers(const Headers& headers) {
  constexpr std::string_view breaks("\r\n\0", 3);
  for (const auto& [name, value] : headers) {
    if ((name + value).find_first_of(breaks) != std::string::npos) {
      throw Rejected("the HTTP header " + printable(name) + " would hold a line break");
    }
  }
}

}  // namespace muster::http
