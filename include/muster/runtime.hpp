#pragma once

// Structured concurrency on one thread. Use everything here from the thread that runs the `Loop`.

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>

#include "muster/task.hpp"

namespace muster {

using Duration = std::chrono::steady_clock::duration;
using TimePoint = std::chrono::steady_clock::time_point;

namespace detail {

class LoopState;

template <class T>
Task<> store(Task<T> task, Maybe<T>& result) {
  if constexpr (std::is_void_v<T>) {
    co_await task;
    result = true;
  } else {
    T value = co_await task;
    if (!result) result.emplace(std::move(value));
  }
}

/// Gives a combinator of `Task<>` the result type of its first argument.
template <class T, class... Rest>
Task<T> typed(Task<> (*combinator)(Task<>, Rest...), Task<T> task, Rest... rest) {
  Maybe<T> result{};
  co_await combinator(store(std::move(task), result), std::move(rest)...);
  if constexpr (!std::is_void_v<T>) co_return std::move(*result);
}

Task<> race(Task<> first, Task<> second);
Task<> alongside(Task<> work, Task<> background);
Task<> shield(Task<> work);
Task<> finally(Task<> work, Task<> clean_up, Duration limit);
Task<> stoppable(Task<> work, Task<> stop);

}  // namespace detail

/// The event loop. A thread has at most one at a time.
class Loop {
 public:
  enum class Clock : std::uint8_t {
    real,
    test,  ///< Time stands still while any task can run, and then jumps to the next timer.
  };

  explicit Loop(Clock clock = Clock::real);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  /// Runs `task` to its end, and returns its result or throws its error.
  template <class T>
  T run(Task<T> task) {
    Maybe<T> result{};
    run_root(detail::store(std::move(task), result));
    if constexpr (!std::is_void_v<T>) return std::move(*result);
  }

 private:
  void run_root(Task<> task);
  std::unique_ptr<detail::LoopState> state_;
};

TimePoint now();
Task<> sleep_until(TimePoint time);
/// Counts from when it is awaited.
Task<> sleep_for(Duration duration);
/// Like `sleep_for`, but ends at once when an enclosing scope is hurried.
Task<> grace_period(Duration duration);
/// Lets other tasks run, and notices cancellation.
Task<> yield();
/// Ends only by cancellation.
Task<> forever();

/// Wakes the tasks that wait for some state to change. It must outlive them.
class Notifier {
 public:
  void notify() noexcept;
  /// Waits for the next `notify`.
  Task<> wait();
  /// Returns at once if `condition` already holds.
  Task<> until(std::function<bool()> condition);

 private:
  detail::Link<detail::Wait> waiters_;
};

/// A flag that stays set.
class Latch {
 public:
  void set() noexcept;
  [[nodiscard]] bool is_set() const noexcept { return set_; }
  Task<> wait();

 private:
  bool set_ = false;
  Notifier changed_;
};

/// Owns concurrent tasks; made by `with_scope`.
class Scope {
 public:
  /// Starts `task` after the caller next suspends. In a cancelled scope it still starts, and its first wait throws.
  void spawn(Task<> task);
  /// Keeps `function`, and so a lambda's captures, alive while its task runs.
  template <std::invocable Function>
  void spawn(Function function) {
    spawn([](Function kept) -> Task<> { co_await kept(); }(std::move(function)));
  }

  /// Makes every wait in the scope throw `Cancelled`, now and later. Only the first reason is kept.
  void cancel(std::string reason);
  /// Ends every `grace_period` in the scope, now and later, shielded or not.
  void hurry();
  [[nodiscard]] bool cancelled() const noexcept { return node_.reason() != nullptr; }

 private:
  friend Task<> with_scope(std::function<Task<>(Scope&)> body);
  explicit Scope(detail::CancelNode* parent) : node_(parent) {}
  void child_ended(const std::exception_ptr& error);

  detail::CancelNode node_;
  std::size_t children_ = 0;
  Notifier child_ended_;
  std::exception_ptr first_error_;
  bool cut_short_ = false;
};

/// Runs `body`, then waits for all that was spawned. The first failure cancels the rest and is rethrown.
/// The scope's own `cancel` ends here; an outer cancellation goes on outwards.
/// The locals of `body` are gone when it returns, so children must not refer to them.
Task<> with_scope(std::function<Task<>(Scope&)> body);

/// The first to end, with a result or an error, wins. The other is cancelled and waited for.
template <class T>
Task<T> race(Task<T> first, Task<T> second) {
  Maybe<T> result{};
  co_await detail::race(detail::store(std::move(first), result), detail::store(std::move(second), result));
  if constexpr (!std::is_void_v<T>) co_return std::move(*result);
}

/// Runs `work`, and cancels it if `limit` ends first. A result that it still produces is kept.
template <class T>
Task<Maybe<T>> run_until(Task<T> work, Task<> limit) {
  Maybe<T> result{};
  co_await detail::race(detail::store(std::move(work), result), std::move(limit));
  co_return std::move(result);
}

template <class T>
Task<Maybe<T>> with_timeout(Duration limit, Task<T> work) {
  return run_until(std::move(work), sleep_for(limit));
}

template <class T>
Task<Maybe<T>> with_deadline(TimePoint limit, Task<T> work) {
  return run_until(std::move(work), sleep_until(limit));
}

/// Runs `background` for as long as `work` runs. It may end earlier; if it fails, `work` is cancelled.
template <class T>
Task<T> alongside(Task<T> work, Task<> background) {
  return detail::typed(detail::alongside, std::move(work), std::move(background));
}

/// Keeps outer cancellation from `work`. The caller's next wait still sees it. `work` needs a limit of its own.
template <class T>
Task<T> shield(Task<T> work) {
  return detail::typed(detail::shield, std::move(work));
}

/// Runs `clean_up` after `work`, however that ended, shielded and for at most `limit`. The first error is rethrown.
template <class T>
Task<T> finally(Task<T> work, Task<> clean_up, Duration limit) {
  return detail::typed(detail::finally, std::move(work), std::move(clean_up), limit);
}

/// Turns cancellation into a request: `work` goes on, shielded, while `stop` runs beside it.
/// When either of them ends, the other is cancelled and the caller gets its `Cancelled`.
template <class T>
Task<T> stoppable(Task<T> work, Task<> stop) {
  return detail::typed(detail::stoppable, std::move(work), std::move(stop));
}

/// Delays that double from `first` up to `longest`, each stretched at random by up to the fraction `jitter`.
class Backoff {
 public:
  Backoff(Duration first, Duration longest, double jitter = 0.0) noexcept
      : first_(first), longest_(longest), next_(first), jitter_(jitter) {}
  Duration next();
  void reset() noexcept { next_ = first_; }

 private:
  Duration first_;
  Duration longest_;
  Duration next_;
  double jitter_;
};

/// Catches the given signals for as long as it lives. muster installs no handler unasked.
class Signals {
 public:
  Signals(std::initializer_list<int> numbers);
  ~Signals();
  /// The next signal's number. Signals that come between calls are kept.
  Task<int> next();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
