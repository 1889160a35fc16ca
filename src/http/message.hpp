#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "muster/error.hpp"

namespace muster::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method = "GET";
  /// The path and query, already encoded.
  std::string target;
  Headers headers;
  std::string body;
};

/// Returns the value of the first header with that name, or an empty string. `name` must be in lower case.
std::string header_value(const Headers& headers, std::string_view name);
/// Throws `Error` for a header that could not be sent as one line. The message leaves out the header's value.
void check_headers(const Headers& headers);

/// The peer or its certificate is not acceptable, or the peer has refused us, so trying again will not help. Any other
/// `Error` from this layer means that a connection failed or broke.
class Rejected : public Error {
 public:
  using Error::Error;
};

}  // namespace muster::http
