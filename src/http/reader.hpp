#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "http/message.hpp"
#include "runtime/stream.hpp"

namespace muster::http {

/// The first line and headers of a request or a response.
struct Head {
  std::string method;
  std::string target;
  int status = 0;
  Headers headers;
};

/// Reads one HTTP/1.1 message from a stream. The stream must outlive the reader. The body may be endless.
class MessageReader {
 public:
  enum class Expect : std::uint8_t { request, response };

  MessageReader(ByteStream& stream, Expect expect);
  ~MessageReader();

  /// Call this first, once.
  Task<> read_head();
  [[nodiscard]] const Head& head() const noexcept;
  /// Returns as much of the body as has arrived, however little, or an empty view once the body is complete. Throws
  /// `Error` if the connection ends before that.
  Task<std::string_view> read();
  Task<std::string> read_all(std::size_t limit);
  /// Whether the message was read to its end, and another may follow on the stream.
  [[nodiscard]] bool reusable() const;

  class Parser;

 private:
  ByteStream& stream_;
  std::unique_ptr<Parser> parser_;
};

Task<> write_request(ByteStream& stream, const Request& request);

}  // namespace muster::http
