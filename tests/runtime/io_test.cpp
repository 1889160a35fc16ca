#include <unistd.h>

#include <array>
#include <boost/asio/experimental/channel.hpp>
#include <csignal>
#include <future>

#include "muster/asio.hpp"
#include "runtime/stream.hpp"
#include "runtime/worker.hpp"
#include "support/support.hpp"

namespace muster {

TEST_CASE("Asio trap: a channel's own cancellation code counts as cancellation") {
  simulate([]() -> Task<> {
    boost::asio::experimental::channel<void(boost::system::error_code, int)> channel(io_context());
    std::string seen;
    const auto receive = [&]() -> Task<> { co_await channel.async_receive(use_task); };
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.spawn([&]() -> Task<> { seen = co_await failure_of(receive()); });
      co_await sleep_for(1s);
      scope.cancel("enough");
    });
    CHECK(seen == "enough");
  });
}

TEST_CASE("Asio trap: a cancelled caller walks away from a call that cannot be interrupted, as a name lookup is") {
  run_real([]() -> Task<> {
    std::promise<void> release;
    Worker worker;
    const bool finished =
        co_await with_timeout(10ms, worker.run([gate = release.get_future().share()] { gate.wait(); }));
    CHECK_FALSE(finished);
    release.set_value();
    const int later = co_await worker.run([] { return 5; });
    CHECK(later == 5);
  });
}

TEST_CASE("Asio trap: a cancelled read leaves its descriptor open, and a busy one is read in large pieces") {
  run_real([]() -> Task<> {
    std::array<int, 2> ends{};
    REQUIRE(::pipe(ends.data()) == 0);
    const Fd writer(ends[1]);
    AsyncFd reader{Fd(ends[0])};
    const auto nothing = co_await with_timeout(10ms, reader.read());
    CHECK_FALSE(nothing.has_value());
    REQUIRE(write_fully(writer.get(), std::string(60000, 'x')) == 0);
    std::size_t size = (co_await reader.read()).size();
    size += (co_await reader.read()).size();
    CHECK(size == 60000);
  });
}

TEST_CASE("signals that come between waits are kept") {
  run_real([]() -> Task<> {
    Signals signals{SIGUSR1};
    ::raise(SIGUSR1);
    co_await yield();
    const int number = co_await signals.next();
    CHECK(number == SIGUSR1);
  });
}

}  // namespace muster
