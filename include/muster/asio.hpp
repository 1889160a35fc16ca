#pragma once

// Lets tasks await Boost.Asio operations. This is the only public header that needs Boost.

#include <boost/asio/async_result.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/io_context.hpp>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>

#include "muster/task.hpp"

namespace muster {

/// The context of this thread's `Loop`.
boost::asio::io_context& io_context();

/// A completion token: `auto [error, size] = co_await socket.async_read_some(buffer, use_task);`
///
/// Cancellation is passed on to the operation, and the wait lasts until the operation no longer uses its buffers. If
/// the cancelled operation fails, with any error code, `Cancelled` is thrown. If it still succeeds, its result is
/// returned.
struct UseTask {
  /// If set, this is called on cancellation instead of sending Asio's terminal cancellation. It might close a socket.
  std::function<void()> interrupt;
};
inline const UseTask use_task{};

namespace detail {

template <class... Results>
class AsioWait : public Wait {
 public:
  struct Handler {
    using cancellation_slot_type = boost::asio::cancellation_slot;
    [[nodiscard]] cancellation_slot_type get_cancellation_slot() const noexcept { return wait->signal_.slot(); }
    void operator()(boost::system::error_code error, Results... results) const {
      wait->result_.emplace(error, std::move(results)...);
      wait->finish();
    }
    AsioWait* wait;
  };

  AsioWait(std::function<void(Handler)> initiate, UseTask token)
      : initiate_(std::move(initiate)), token_(std::move(token)) {}

  std::tuple<boost::system::error_code, Results...> await_resume() {
    if (std::get<0>(*result_)) Wait::await_resume();
    return std::move(*result_);
  }

 private:
  void start() override { initiate_(Handler{this}); }
  void interrupt() override {
    if (token_.interrupt) {
      token_.interrupt();
    } else {
      signal_.emit(boost::asio::cancellation_type::terminal);
    }
  }

  std::function<void(Handler)> initiate_;
  UseTask token_;
  boost::asio::cancellation_signal signal_;
  std::optional<std::tuple<boost::system::error_code, Results...>> result_;
};

}  // namespace detail
}  // namespace muster

template <class... Results>
class boost::asio::async_result<muster::UseTask, void(boost::system::error_code, Results...)> {
 public:
  using return_type = muster::detail::AsioWait<std::decay_t<Results>...>;

  template <class Initiation, class... Arguments>
  static return_type initiate(Initiation initiation, const muster::UseTask& token, Arguments... arguments) {
    return {[=](auto handler) mutable { std::move(initiation)(handler, std::move(arguments)...); }, token};
  }
};
