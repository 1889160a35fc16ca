#include "runtime/semaphore.hpp"
#include "support/dice.hpp"

namespace muster {
namespace {

/// A random tree of every combinator, whose leaves count the suspension points and can cancel the root at one.
class Tree {
 public:
  Tree(int cancel_at, bool at_once) : cancel_at_(cancel_at), at_once_(at_once) {}

  /// Returns how many points it has passed.
  Task<int> run(int seed) {
    co_await failure_of(with_scope([&](Scope& scope) {
      root_ = &scope;
      return grow(seed, 4, false);
    }));
    CHECK(running_ == 0);
    CHECK(owed_clean_ups_ == 0);
    CHECK(co_await with_timeout(1h, take_both_permits()));
    co_return points_;
  }

 private:
  struct Running {
    explicit Running(int& counter) : count(++counter) {}
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() { --count; }
    int& count;
  };

  Task<> take_both_permits() {
    const Semaphore::Permit first = co_await permits_.acquire();
    co_await permits_.acquire();
  }

  Task<> leaf(Duration time, bool shielded) {
    if (points_++ == cancel_at_) {
      if (at_once_) root_->cancel("the test");
      root_->spawn([this]() -> Task<> { co_return root_->cancel("the test"); });
    }
    const bool doomed = root_->cancelled() && !shielded;
    co_await (time == 0s ? yield() : sleep_for(time));
    CHECK_FALSE(doomed);
  }

  Task<> clean_up(int seed, int depth) {
    --owed_clean_ups_;
    co_await grow(seed, depth, true);
  }

  Task<> grow(int seed, int depth, bool shielded) {
    const Running running(running_);
    Dice dice(seed);
    const auto child = [&](bool behind_shield = false) {
      return grow(dice.below(1 << 30), depth - 1, shielded || behind_shield);
    };
    switch (depth == 0 ? 0 : dice.below(9)) {
      case 0: co_await leaf(dice.below(4) * 1s, shielded); break;
      case 1: co_await race(child(), child()); break;
      case 2: co_await alongside(child(), child()); break;
      case 3: co_await shield(child(true)); break;
      case 4: co_await stoppable(child(true), child(true)); break;
      case 5:
        ++owed_clean_ups_;
        co_await finally(child(), clean_up(dice.below(1 << 30), depth - 1), 5s);
        break;
      case 6:
        co_await with_scope([&](Scope& scope) {
          for (int count = 0; count < 2; ++count) scope.spawn(child());
          return child();
        });
        break;
      case 7: {
        const auto permit = co_await with_timeout(2s, permits_.acquire());
        co_await child();
        break;
      }
      default:
        co_await child();
        if (dice.below(3) == 0) throw Error("a task has failed");
        co_await child();
    }
  }

  int cancel_at_;
  bool at_once_;
  Scope* root_ = nullptr;
  Semaphore permits_{2};
  int points_ = 0;
  int running_ = 0;
  int owed_clean_ups_ = 0;
};

}  // namespace

TEST_CASE("property: cancelled at any suspension point, a tree joins every task, cleans up and frees its permits") {
  int runs = 0;
  for_all([&](Dice& dice) {
    const int seed = dice.below(1 << 30);
    Loop loop(Loop::Clock::test);
    for (int point = loop.run(Tree(-1, false).run(seed)); point-- > 0; ++runs) {
      CAPTURE(point);
      for (const bool at_once : {false, true}) CHECK(loop.run(Tree(point, at_once).run(seed)) > point);
    }
  });
  CHECK(runs > 0);
}

}  // namespace muster
