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

/// The first header of that name, which is given in lower case; empty if there is none.
std::string header_value(const Headers& headers, std::string_view name);
/// Throws `Error` for a header that could not be sent as one line. The message leaves out its value.
void check_headers(const Headers& headers);

/// The peer, or its certificate, is not acceptable, or has turned us away. Trying again is no use.
/// Any other `Error` from this layer is a connection that failed or broke.
class Rejected : public Error {
 public:
  using Error::Error;
};

}  // namespace muster::http
