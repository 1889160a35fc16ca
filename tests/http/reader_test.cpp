#include "http/reader.hpp"

#include <deque>

#include "http/url.hpp"
#include "support/support.hpp"

namespace muster::http {
namespace {

class ScriptedStream : public ByteStream {
 public:
  Task<std::string_view> read() override {
    current_ = pieces.empty() ? "" : pieces.front();
    if (!pieces.empty()) pieces.pop_front();
    co_return current_;
  }
  Task<> write(std::string_view) override { co_return; }

  std::deque<std::string> pieces{"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"};

 private:
  std::string current_;
};

}  // namespace

TEST_CASE("Asio trap: a stream goes on past Beast's limit of 8 MiB") {
  simulate([]() -> Task<> {
    ScriptedStream stream;
    stream.pieces.insert(stream.pieces.end(), 10, "100000\r\n" + std::string(1 << 20, 'x') + "\r\n");
    stream.pieces.emplace_back("0\r\n\r\n");
    MessageReader reader(stream, MessageReader::Expect::response);
    co_await reader.read_head();
    const std::string body = co_await reader.read_all(20 << 20);
    CHECK(body.size() == 10 << 20);
    CHECK(reader.reusable());
  });
}

TEST_CASE("Asio trap: a three-byte event is not held back, and a cut is no end") {
  simulate([]() -> Task<> {
    ScriptedStream stream;
    stream.pieces.emplace_back("3\r\n{}\n\r\n");
    MessageReader reader(stream, MessageReader::Expect::response);
    co_await reader.read_head();
    const std::string_view event = co_await reader.read();
    CHECK(event == "{}\n");
    const std::string error = co_await failure_of(reader.read());
    CHECK(error == "the connection was closed");
  });
}

TEST_CASE("a header cannot hold a line break") { CHECK_THROWS_AS(check_headers({{"A", "b\r\nC: d"}}), Rejected); }

TEST_CASE("NO_PROXY follows Go's rules") {
  const auto proxied = [](const std::string& url, const std::string& exempt) {
    const auto variable = [&](const std::string& name) {
      return name == "https_proxy" ? "proxy:3128" : (name == "NO_PROXY" ? exempt : "");
    };
    return choose_proxy(parse_url(url, "https").value(), variable).has_value();
  };
  CHECK(proxied("api.example.com", "ample.com"));
  CHECK(proxied("example.com", ".example.com"));
  CHECK(proxied("example.com:6443", "example.com:443"));
  CHECK(proxied("10.1.0.1", "10.0.0.0/16"));
  CHECK_FALSE(proxied("api.example.com", "other, example.com"));
  CHECK_FALSE(proxied("10.0.9.1", "10.0.0.0/16"));
  CHECK_FALSE(proxied("[fd00::1]:6443", "fd00::/8"));
  CHECK_FALSE(proxied("example.com", "*"));
  CHECK_FALSE(proxied("127.0.0.1", ""));
}

}  // namespace muster::http
