// tasks muster|asio COUNT
// Spawns tasks that sleep, cancels them once all have started, and joins them. Prints how many were cancelled.

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <iostream>
#include <muster/runtime.hpp>
#include <vector>

namespace {
namespace asio = boost::asio;
using namespace std::chrono_literals;

struct Counts {
  int started = 0;
  int cancelled = 0;
};

/// Counts a task that is unwound while it sleeps.
class Sleeper {
 public:
  explicit Sleeper(Counts& counts) : counts_(counts) { ++counts.started; }
  ~Sleeper() { counts_.cancelled += std::uncaught_exceptions(); }

 private:
  Counts& counts_;
};

muster::Task<> sleep_in_muster(Counts& counts) {
  const Sleeper sleeper(counts);
  co_await muster::sleep_for(1h);
}

void with_muster(int count, Counts& counts) {
  muster::Loop loop;
  loop.run(muster::with_scope([&](muster::Scope& scope) -> muster::Task<> {
    for (int task = 0; task < count; ++task) scope.spawn(sleep_in_muster(counts));
    while (counts.started < count) co_await muster::yield();
    scope.cancel("enough");
  }));
}

asio::awaitable<void> sleep_in_asio(asio::io_context& context, Counts& counts) {
  const Sleeper sleeper(counts);
  asio::steady_timer timer(context, 1h);
  co_await timer.async_wait(asio::use_awaitable);
}

void with_asio(int count, Counts& counts) {
  std::vector<asio::cancellation_signal> signals(count);
  asio::io_context context(1);
  for (asio::cancellation_signal& signal : signals) {
    asio::co_spawn(context, sleep_in_asio(context, counts),
                   asio::bind_cancellation_slot(signal.slot(), [](const std::exception_ptr&) {}));
  }
  while (counts.started < count) context.run_one();
  for (asio::cancellation_signal& signal : signals) signal.emit(asio::cancellation_type::terminal);
  context.run();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  Counts counts;
  (std::string_view(argv[1]) == "asio" ? with_asio : with_muster)(std::stoi(argv[2]), counts);
  std::cout << counts.cancelled << '\n';
}
