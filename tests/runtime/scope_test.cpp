// "Asio trap" marks a case that Boost 1.81's own coroutines get wrong; docs/architecture.md lists them.
#include "runtime/semaphore.hpp"
#include "support/support.hpp"

namespace muster {
namespace {

Task<> fail_after(Duration delay, std::string message) {
  co_await sleep_for(delay);
  throw Error(message);
}

Task<int> give_after(Duration delay, int value) {
  co_await sleep_for(delay);
  co_return value;
}

Task<> note_after(Duration delay, Texts& notes, std::string note) {
  co_await sleep_for(delay);
  notes.push_back(note);
}

Task<> note_cancellation(Texts& notes) { notes.push_back(co_await failure_of(forever())); }

}  // namespace

TEST_CASE("a scope joins its children, and the test clock jumps to each timer") {
  simulate([]() -> Task<> {
    Texts notes;
    const TimePoint start = now();
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.spawn(note_after(2h, notes, "slow"));
      scope.spawn(note_after(1h, notes, "quick"));
      notes.emplace_back("body");
      co_return;
    });
    CHECK(notes == Texts{"body", "quick", "slow"});
    CHECK(now() - start == 2h);
  });
}

TEST_CASE("Asio trap: two failing children give the first error alone, and siblings hear it") {
  simulate([]() -> Task<> {
    Texts notes;
    const std::string error = co_await failure_of(with_scope([&](Scope& scope) -> Task<> {
      scope.spawn(shield(fail_after(2s, "second")));
      scope.spawn(fail_after(1s, "first"));
      co_await note_cancellation(notes);
    }));
    CHECK(error == "first");
    CHECK(notes == Texts{"first"});
  });
}

TEST_CASE("Asio trap: an error wins a race against an endless task") {
  simulate([]() -> Task<> {
    const std::string error = co_await failure_of(race(fail_after(1s, "broken"), forever()));
    CHECK(error == "broken");
    const int winner = co_await race(give_after(2s, 2), give_after(1s, 1));
    CHECK(winner == 1);
  });
}

TEST_CASE("Asio trap: a cancellation before the spawn is not lost, and keeps its first reason") {
  simulate([]() -> Task<> {
    Texts notes;
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.cancel("first");
      scope.cancel("second");
      scope.spawn(note_cancellation(notes));
      co_await with_scope([&](Scope&) { return note_cancellation(notes); });
    });
    CHECK(notes == Texts{"first", "first"});
  });
}

TEST_CASE("Asio trap: a task that cancels itself before it first suspends fails every later wait, inside its scope") {
  simulate([]() -> Task<> {
    Texts notes;
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.spawn([&]() -> Task<> {
        scope.cancel("myself");
        notes.push_back(co_await failure_of(sleep_for(1s)));
        notes.push_back(co_await failure_of(yield()));
        co_await forever();
      });
      co_return;
    });
    CHECK(notes == Texts{"myself", "myself"});
  });
}

TEST_CASE("Asio trap: clean-up survives a second cancellation, and the caller is still cancelled after it") {
  simulate([]() -> Task<> {
    Texts notes;
    co_await with_scope([&](Scope& outer) -> Task<> {
      co_await with_scope([&](Scope& inner) -> Task<> {
        inner.spawn([&]() -> Task<> {
          notes.push_back(co_await failure_of(finally(forever(), note_after(5s, notes, "cleaned"), 10s)));
          co_await note_cancellation(notes);
        });
        co_await sleep_for(1s);
        inner.cancel("once");
        co_await shield(sleep_for(1s));
        outer.cancel("twice");
      });
    });
    CHECK(notes == Texts{"cleaned", "once", "once"});
  });
}

TEST_CASE("clean-up ends at its limit, and the work's error comes before its own") {
  simulate([]() -> Task<> {
    const TimePoint start = now();
    co_await finally(yield(), forever(), 3s);
    CHECK(now() - start == 3s);
    const std::string error = co_await failure_of(finally(fail_after(1s, "work"), fail_after(1s, "clean-up"), 3s));
    CHECK(error == "work");
  });
}

TEST_CASE("a deadline cuts work short, and an outer one is not taken for an inner one") {
  simulate([]() -> Task<> {
    const std::optional<int> late = co_await with_timeout(1s, give_after(2s, 7));
    const std::optional<int> prompt = co_await with_deadline(now() + 3s, give_after(2s, 7));
    const auto nested = co_await with_timeout(1s, with_timeout(5s, forever()));
    CHECK_FALSE(late.has_value());
    CHECK(prompt == 7);
    CHECK_FALSE(nested.has_value());
  });
}

TEST_CASE("hurrying ends grace periods behind a shield, and no other sleep") {
  simulate([]() -> Task<> {
    const TimePoint start = now();
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.spawn(shield(grace_period(1h)));
      scope.spawn(sleep_for(5s));
      co_await sleep_for(1s);
      scope.hurry();
      co_await grace_period(1h);
    });
    CHECK(now() - start == 5s);
  });
}

TEST_CASE("stoppable work goes on while it is asked to stop") {
  simulate([]() -> Task<> {
    Texts notes;
    const auto stop = [&]() -> Task<> {
      notes.emplace_back("asked");
      co_await forever();
    };
    const bool finished = co_await with_timeout(1s, stoppable(note_after(3s, notes, "ended"), stop()));
    CHECK_FALSE(finished);
    CHECK(notes == Texts{"asked", "ended"});
  });
}

TEST_CASE("a failing background task ends the work") {
  simulate([]() -> Task<> {
    const int value = co_await alongside(give_after(2s, 4), sleep_for(1s));
    CHECK(value == 4);
    const std::string error = co_await failure_of(alongside(forever(), fail_after(1s, "background")));
    CHECK(error == "background");
  });
}

TEST_CASE("a semaphore keeps its order, and a cancelled waiter takes no permit") {
  simulate([]() -> Task<> {
    Semaphore one(1);
    Texts notes;
    const auto visit = [&](std::string name) -> Task<> {
      const Semaphore::Permit permit = co_await one.acquire();
      co_await note_after(2s, notes, name);
    };
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.spawn(visit("a"));
      scope.spawn(race(visit("b"), sleep_for(1s)));
      scope.spawn(visit("c"));
      scope.spawn(visit("d"));
      co_return;
    });
    CHECK(notes == Texts{"a", "c", "d"});
  });
}

TEST_CASE("backoff doubles up to its longest delay") {
  Backoff backoff(1s, 5s);
  for (const Duration expected : {1s, 2s, 4s, 5s, 5s}) CHECK(backoff.next() == expected);
  backoff.reset();
  CHECK(backoff.next() == 1s);
  const Duration stretched = Backoff(1s, 5s, 0.5).next();
  CHECK((stretched >= 1s && stretched <= 1500ms));
}

}  // namespace muster
