#include "http/client.hpp"

#include <poll.h>

#include "runtime/socket.hpp"

namespace muster::http {
namespace {
using namespace std::chrono_literals;

/// In a burst of requests, each hands its connection straight to the next, so few need to be kept.
constexpr std::size_t most_idle = 3;
/// Servers and load balancers drop idle connections after 90 s or more, and some do so without telling the client.
constexpr Duration longest_idle = 60s;
constexpr Duration longest_fresh = 20ms;

/// Whether the server has sent anything. On an idle connection, that can only mean that the server is closing it.
bool has_spoken(int socket) {
  pollfd readable{socket, POLLIN, 0};
  return ::poll(&readable, 1, 0) != 0;
}

}  // namespace

Response::Response(Client& client, Connection connection, std::size_t generation)
    : client_(client),
      connection_(std::move(connection)),
      generation_(generation),
      reader_(*connection_.stream, MessageReader::Expect::response) {}

Response::~Response() {
  if (reader_.reusable() && generation_ == client_.generation_ && client_.idle_.size() < most_idle) {
    client_.idle_.push_back({std::move(connection_), now()});
  }
}

Task<Connection> Client::take() {
  std::erase_if(idle_, [](const Idle& idle) { return now() - idle.since > longest_idle; });
  while (!idle_.empty()) {
    Connection connection = std::move(idle_.back().connection);
    idle_.pop_back();
    if (!has_spoken(connection.socket)) co_return connection;
  }
  Connection connection = co_await dialer_.dial();
  local_host_ = local_address(connection.socket).first;
  co_return connection;
}

Task<Connection> Client::take_fresh() {
  if (idle_.empty() || now() - idle_.back().since > longest_fresh || has_spoken(idle_.back().connection.socket))
    co_return co_await dialer_.dial();
  co_return co_await take();
}

Task<std::unique_ptr<Response>> Client::send(Request request) {
  request.target.insert(0, dialer_.server().path);
  request.headers.emplace(request.headers.begin(), "Host", dialer_.server().authority());
  const std::size_t generation = generation_;
  auto response = std::make_unique<Response>(*this, co_await take(), generation);
  co_await write_request(*response->connection_.stream, request);
  co_await response->reader_.read_head();
  co_return response;
}

void Client::set_tls(const TlsOptions& tls) {
  dialer_.set_tls(tls);
  idle_.clear();
  ++generation_;
}

}  // namespace muster::http
