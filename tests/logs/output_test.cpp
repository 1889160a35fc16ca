#include "logs/output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "runtime/stream.hpp"
#include "support/support.hpp"

namespace muster {

TEST_CASE("a reader that has taken everything is not stalled, however long nothing more is written") {
  run_real([]() -> Task<> {
    std::array<int, 2> ends{};
    REQUIRE(::pipe(ends.data()) == 0);
    const Fd reader(ends[0]);
    Output output(Fd{ends[1]}, {});
    output.write("one line\n");
    const auto watch = [&]() -> Task<> {
      // The loop is kept from hearing that the thread has written the line.
      while (output.progress() == 0) std::this_thread::yield();
      const bool has_stalled = co_await with_timeout(100ms, output.stalled(10ms));
      CHECK_FALSE(has_stalled);
    };
    co_await race(output.run(), watch());
  });
}

TEST_CASE("only a pipe that has carried a flood is widened") {
  run_real([]() -> Task<> {
    std::array<int, 2> ends{};
    REQUIRE(::pipe(ends.data()) == 0);
    AsyncFd reader{Fd(ends[0])};
    Output output(Fd{ends[1]}, {});
    const auto width_after = [&](std::size_t mebibytes) -> Task<int> {
      output.write(std::string(mebibytes << 20, '.'));
      for (std::size_t left = mebibytes << 20; left > 0;) left -= (co_await reader.read()).size();
      co_await output.flush();
      co_return ::fcntl(reader.get(), F_GETPIPE_SZ);
    };
    const int usual = ::fcntl(reader.get(), F_GETPIPE_SZ);
    const auto pass = [&]() -> Task<> {
      const int after_little = co_await width_after(1);
      const int after_flood = co_await width_after(8);
      CHECK(after_little == usual);
      CHECK(after_flood == 1 << 20);
    };
    co_await race(output.run(), pass());
  });
}

TEST_CASE("behind a stalled reader the writer is held once the spool is full, and then all arrives in order") {
  run_real([]() -> Task<> {
    std::array<int, 2> ends{};
    REQUIRE(::pipe(ends.data()) == 0);
    AsyncFd reader{Fd(ends[0])};
    Output output(Fd{ends[1]}, {.memory = 10000, .spool = 300000});
    std::string sent;
    std::string received;
    const auto produce = [&](std::size_t total) -> Task<> {
      while (sent.size() < total) {
        co_await output.room();
        const std::string line = std::to_string(sent.size()) + std::string(100, '.') + "\n";
        sent += line;
        output.write(line);
      }
    };
    const auto exercise = [&]() -> Task<> {
      co_await produce(300000);
      const bool unhindered = co_await with_timeout(300ms, produce(2000000));
      CHECK_FALSE(unhindered);
      CHECK(sent.size() < 500000);
      co_await with_scope([&](Scope& scope) -> Task<> {
        scope.spawn(produce(2000000));
        while (received.size() < 2000000 || received.size() < sent.size()) received += co_await reader.read();
      });
    };
    co_await alongside(exercise(), output.run());
    CHECK((received == sent));
  });
}

}  // namespace muster
