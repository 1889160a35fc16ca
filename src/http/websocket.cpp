#include "http/websocket.hpp"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "muster/asio.hpp"
#include "runtime/loop_state.hpp"

namespace muster::http {
namespace {
namespace asio = boost::asio;
namespace beast = boost::beast;
using namespace std::chrono_literals;
using Code = boost::system::error_code;

constexpr Duration ping_interval = 5s;
constexpr Duration longest_silence = 60s;

/// Adapts a `ByteStream` to the Asio stream interface that Beast needs. Each read or write is a task that belongs to
/// the Beast operation which asked for it, and that operation is always awaited.
class AsioView {
 public:
  using executor_type = asio::io_context::executor_type;
  executor_type get_executor() const noexcept { return executor_; }

  template <class Buffers, class Handler>
  void async_read_some(const Buffers& buffers, Handler handler) {
    start(fill(), [this, buffers, handler = std::move(handler)](Code error) mutable {
      const std::size_t size = asio::buffer_copy(buffers, asio::buffer(unread_.data(), unread_.size()));
      unread_.remove_prefix(size);
      handler(error, size);
    });
  }

  template <class Buffers, class Handler>
  void async_write_some(const Buffers& buffers, Handler handler) {
    outgoing_.resize(asio::buffer_size(buffers));
    const std::size_t size = asio::buffer_copy(asio::buffer(outgoing_), buffers);
    start(stream->write(outgoing_), [size, handler = std::move(handler)](Code error) mutable { handler(error, size); });
  }

  /// Fails every transfer, now and later.
  void close() { node_.cancel(std::make_shared<const std::string>("closed")); }

  std::unique_ptr<ByteStream> stream;

 private:
  Task<> fill() {
    if (unread_.empty()) unread_ = co_await stream->read();
    if (unread_.empty()) throw Error("closed");
  }

  template <class Done>
  void start(Task<> transfer, Done done) {
    detail::launch(std::move(transfer), node_,
                   [done = std::make_shared<Done>(std::move(done))](const std::exception_ptr& error) {
                     (*done)(error ? Code(asio::error::connection_reset) : Code());
                   });
  }

  executor_type executor_ = io_context().get_executor();
  detail::CancelNode node_{nullptr};
  std::string_view unread_;
  std::string outgoing_;
};

// Beast finds these two by argument-dependent lookup.
[[maybe_unused]] void beast_close_socket(AsioView& view) { view.close(); }

template <class Handler>
void async_teardown(beast::role_type, AsioView& view, Handler handler) {  // NOLINT(performance-unnecessary-value-param)
  asio::post(view.get_executor(), [handler = std::move(handler)]() mutable { handler(Code()); });
}

}  // namespace

struct WebSocket::State {
  beast::websocket::stream<AsioView, false> socket;
  UseTask token{[this] { socket.next_layer().close(); }};
  beast::flat_buffer incoming;
  Semaphore one_writer{1};
  /// When the reader began its current wait for a frame from the server, if it is waiting.
  std::optional<TimePoint> waiting_since;
  TimePoint last_message = now();
};

WebSocket::WebSocket(Connection connection) : state_(std::make_unique<State>()) {
  state_->socket.next_layer().stream = std::move(connection.stream);
}

WebSocket::~WebSocket() = default;

Task<WebSocket::Answer> WebSocket::open(Url server, Request request) {
  check_headers(request.headers);
  auto& socket = state_->socket;
  socket.binary(true);
  socket.auto_fragment(false);
  socket.write_buffer_bytes(65536);
  socket.control_callback([state = state_.get()](beast::websocket::frame_type, beast::string_view) {
    if (state->waiting_since) state->waiting_since = now();
  });
  socket.set_option(
      beast::websocket::stream_base::decorator([headers = request.headers](beast::websocket::request_type& upgrade) {
        for (const auto& [name, value] : headers) upgrade.insert(name, value);
      }));
  beast::websocket::response_type reply;
  const std::string host = server.authority();
  const std::string target = server.path + request.target;
  const auto [error] = co_await socket.async_handshake(reply, host, target, state_->token);
  if (error && error != beast::websocket::error::upgrade_declined)
    throw Error("the WebSocket handshake failed: " + error.message());
  Answer answer{.status = static_cast<int>(reply.result_int()), .body = reply.body()};
  for (const auto& field : reply) answer.headers.emplace_back(field.name_string(), field.value());
  co_return answer;
}

Task<std::optional<std::string_view>> WebSocket::read() {
  state_->incoming.clear();
  state_->waiting_since = now();
  const auto [error, size] = co_await state_->socket.async_read(state_->incoming, state_->token);
  state_->waiting_since.reset();
  state_->last_message = now();
  if (error == beast::websocket::error::closed) co_return std::nullopt;
  if (error) throw Error("the connection was lost");
  co_return std::string_view(static_cast<const char*>(state_->incoming.data().data()), size);
}

Task<> WebSocket::write(std::string message) {
  const Semaphore::Permit permit = co_await state_->one_writer.acquire();
  const auto [error, size] = co_await state_->socket.async_write(asio::buffer(message), state_->token);
  if (error) throw Error("the connection was lost");
}

Task<> WebSocket::keep_alive() {
  while (true) {
    co_await sleep_for(ping_interval);
    if (state_->waiting_since && now() - *state_->waiting_since > longest_silence) {
      throw Error("the server has not answered pings for a minute");
    }
    // A server that has sent everything closes its socket. A ping would then reset the connection, and drop the data
    // that is still on its way. So no ping is sent while messages are arriving.
    if (now() - state_->last_message < ping_interval / 2) continue;
    const Semaphore::Permit permit = co_await state_->one_writer.acquire();
    // If the ping fails, the reader will see the failure too, after it has read all that did arrive.
    if (std::get<0>(co_await state_->socket.async_ping({}, state_->token))) co_return;
  }
}

}  // namespace muster::http
