#include "agent/child/spool.hpp"

#include "support/support.hpp"

namespace muster::agent {
namespace {

std::string block(int number) { return std::string(40'000, static_cast<char>('a' + number % 26)); }

struct Taken {
  std::string bytes;
  std::uint64_t lost = 0;

  void add(const std::string& message) {
    for (Reader reader(message); !reader.at_end();) {
      const auto piece = reader.next<Piece>();
      bytes += piece.bytes;
      lost += piece.lost;
    }
  }
};

}  // namespace

TEST_CASE("a spool keeps its order through the disk, and slows the writer only at its cap") {
  const TemporaryFolder folder;
  run_real([&]() -> Task<> {
    constexpr std::size_t cap = std::size_t{2} << 20;
    Spool spool(folder.path, {.cap = cap});
    std::string written;
    Taken taken;
    Notifier wrote;
    bool is_done = false;
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.spawn([&]() -> Task<> {
        // This goes round the file several times.
        for (int number = 0; number < 300; ++number) {
          co_await spool.add(Stream::out, block(number));
          written += block(number);
          CHECK(written.size() - taken.bytes.size() < cap + 200'000);
          wrote.notify();
        }
        spool.finish();
        is_done = true;
        wrote.notify();
      });
      while (true) {
        co_await wrote.until([&] { return is_done || written.size() - taken.bytes.size() > cap - 50'000; });
        const std::string message = co_await spool.take();
        if (message.empty()) break;
        taken.add(message);
      }
    });
    CHECK(taken.lost == 0);
    CHECK((taken.bytes == written));
    CHECK(std::filesystem::is_empty(folder.path));
  });
}

TEST_CASE("a spool without room on the disk says how much it has lost") {
  run_real([]() -> Task<> {
    Spool spool("/nonexistent", {.patience = 1ms});
    for (int number = 0; number < 100; ++number) co_await spool.add(Stream::out, block(number));
    spool.finish();
    Taken taken;
    for (std::string message; !(message = co_await spool.take()).empty();) taken.add(message);
    CHECK(taken.lost > 0);
    CHECK(taken.bytes.size() + taken.lost == 100 * block(0).size());
    CHECK(taken.bytes.starts_with(block(0) + block(1)));
  });
}

}  // namespace muster::agent
