#include "http/dialer.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include "http/reader.hpp"
#include "runtime/socket.hpp"
#include "runtime/text.hpp"

namespace muster::http {
namespace {
using namespace std::chrono_literals;
using namespace std::string_literals;

Task<> tunnel_by_connect(ByteStream& stream, const Url& proxy, const Url& server) {
  const std::string target = join_host_port(server.host, server.port);
  Request request{.method = "CONNECT", .target = target, .headers = {{"Host", target}}};
  if (!proxy.user.empty()) {
    request.headers.emplace_back("Proxy-Authorization", "Basic " + base64_encode(proxy.user + ":" + proxy.password));
  }
  co_await write_request(stream, request);
  MessageReader reply(stream, MessageReader::Expect::response);
  co_await reply.read_head();
  const int status = reply.head().status;
  const std::string refusal = fmt::format("the proxy {} answered {} when asked for {}", proxy.text(), status, target);
  if (status >= 500) throw Error(refusal);
  if (status != 200) throw Rejected(refusal);
}

/// Opens a SOCKS5 tunnel (RFC 1928 and 1929). The proxy resolves names, as it does for kubectl.
Task<> tunnel_by_socks(ByteStream& stream, const Url& proxy, const Url& server) {
  std::string reply;
  const auto receive = [&](std::size_t size) -> Task<> {
    while (reply.size() < size) {
      const std::string_view bytes = co_await stream.read();
      if (bytes.empty()) throw Error("the proxy " + proxy.text() + " closed the connection");
      reply += bytes;
    }
  };
  const auto ask = [&](std::string question) -> Task<char> {
    reply.clear();
    co_await stream.write(question);
    co_await receive(2);
    co_return reply[1];
  };
  const auto counted = [](const std::string& text) { return static_cast<char>(text.size()) + text; };

  const char method = co_await ask(proxy.user.empty() ? "\5\1\0"s : "\5\2\0\2"s);
  if (method != 0 && (method != 2 || co_await ask("\1" + counted(proxy.user) + counted(proxy.password)) != 0)) {
    throw Rejected("the proxy " + proxy.text() + " did not accept the credentials");
  }
  std::string address(16, '\0');
  if (::inet_pton(AF_INET, server.host.c_str(), address.data()) == 1) {
    address = "\1" + address.substr(0, 4);
  } else {
    address =
        ::inet_pton(AF_INET6, server.host.c_str(), address.data()) == 1 ? "\4" + address : "\3" + counted(server.host);
  }
  const char code =
      co_await ask("\5\1\0"s + address + static_cast<char>(server.port >> 8) + static_cast<char>(server.port));
  if (code != 0) {
    throw Error(
        fmt::format("the proxy {} could not reach {} (SOCKS error {})", proxy.text(), server.authority(), +code));
  }
  co_await receive(5);
  const std::size_t bound_size = reply[3] == 3 ? 1 + static_cast<unsigned char>(reply[4]) : (reply[3] == 1 ? 4 : 16);
  co_await receive(4 + bound_size + 2);
}

}  // namespace

Dialer::Dialer(Url server, const TlsOptions& tls, std::optional<Url> proxy)
    : server_(std::move(server)), proxy_(std::move(proxy)) {
  set_tls(tls);
}

void Dialer::set_tls(const TlsOptions& tls) {
  if (server_.scheme == "https") tls_.emplace(tls);
  // An HTTPS proxy is verified against the cluster's certificate authorities, as kubectl does.
  if (proxy_ && proxy_->scheme == "https") proxy_tls_.emplace(TlsOptions{tls.authorities, tls.insecure});
}

Task<Connection> Dialer::dial() {
  const Semaphore::Permit permit = co_await handshakes_.acquire();
  std::optional<Connection> connection = co_await with_timeout(30s, connect());
  if (!connection) throw Error("cannot connect to " + server_.authority() + ": no answer in 30s");
  co_return std::move(*connection);
}

Task<Connection> Dialer::connect() {
  const Url& first_hop = proxy_ ? *proxy_ : server_;
  Fd socket = co_await connect_tcp(first_hop.host, first_hop.port);
  Connection connection{.socket = socket.get()};
  std::unique_ptr<ByteStream>& stream = connection.stream = std::make_unique<AsyncFd>(std::move(socket));
  if (proxy_tls_) stream = co_await proxy_tls_->secure(std::move(stream), first_hop.host);
  if (proxy_)
    co_await (proxy_->scheme.starts_with("socks5") ? tunnel_by_socks : tunnel_by_connect)(*stream, *proxy_, server_);
  if (tls_) stream = co_await tls_->secure(std::move(stream), server_.host);
  co_return connection;
}

}  // namespace muster::http
