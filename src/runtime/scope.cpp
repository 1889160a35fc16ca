#include "muster/runtime.hpp"
#include "runtime/loop_state.hpp"

namespace muster {
namespace detail {
namespace {

/// Moves the awaiting coroutine to another node, which must outlive its waits.
struct Enter : std::suspend_always {
  explicit Enter(CancelNode& target) : node(target) {}
  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> self) noexcept {
    self.promise().node = &node;
    return false;
  }
  CancelNode& node;
};

/// Runs a task, destroys it, and returns its exception instead of throwing it.
class ErrorOf : public std::suspend_always {
 public:
  explicit ErrorOf(Task<> task) : task_(std::move(task)) {}
  template <class Promise>
  std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> caller) noexcept {
    return callee_ = Handle::from_address(task_.await_suspend(caller).address());
  }
  [[nodiscard]] std::exception_ptr await_resume() const noexcept { return callee_.promise().error; }

 private:
  using Handle = std::coroutine_handle<Task<>::promise_type>;
  Task<> task_;
  Handle callee_;
};

/// The outermost frame of a launched task. It frees itself.
struct Root {
  struct promise_type {
    Root get_return_object() noexcept { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    [[noreturn]] void unhandled_exception() noexcept { std::terminate(); }

    CancelNode uncancellable{nullptr};
    CancelNode* node = &uncancellable;
  };
};

Root run_root(Task<> task, CancelNode& node, std::function<void(const std::exception_ptr&)> ended) {
  co_await yield();
  co_await Enter(node);
  const std::exception_ptr error = co_await ErrorOf(std::move(task));
  ended(error);
}

Task<> then_cancel(Task<> task, Scope& scope) {
  co_await task;
  scope.cancel("its companion ended");
}

Task<> stop_on_cancellation(CancelNode& caller, Task<> stop) {
  // This must wake when either of two nodes is cancelled: the caller's, or this task's own, which is cancelled when the
  // work ends.
  CancelNode listener(&caller);
  Latch woken;
  launch(forever(), listener, [&](const std::exception_ptr&) { woken.set(); });
  const std::exception_ptr work_ended = co_await ErrorOf(woken.wait());
  listener.cancel(std::make_shared<const std::string>("the work ended"));
  co_await shield(woken.wait());
  if (work_ended) std::rethrow_exception(work_ended);
  co_await stop;
}

}  // namespace

void launch(Task<> task, CancelNode& node, std::function<void(const std::exception_ptr&)> ended) {
  run_root(std::move(task), node, std::move(ended));
}

Task<> race(Task<> first, Task<> second) {
  co_await with_scope([&](Scope& scope) {
    scope.spawn(then_cancel(std::move(second), scope));
    return then_cancel(std::move(first), scope);
  });
}

Task<> alongside(Task<> work, Task<> background) {
  co_await with_scope([&](Scope& scope) {
    scope.spawn(std::move(background));
    return then_cancel(std::move(work), scope);
  });
}

Task<> shield(Task<> work) {
  CancelNode node(co_await CurrentNode{}, CancelNode::Kind::shield);
  co_await Enter(node);
  co_await work;
}

Task<> finally(Task<> work, Task<> clean_up, Duration limit) {
  const std::exception_ptr work_error = co_await ErrorOf(std::move(work));
  const std::exception_ptr clean_up_error = co_await ErrorOf(shield(race(std::move(clean_up), sleep_for(limit))));
  if (work_error || clean_up_error) std::rethrow_exception(work_error ? work_error : clean_up_error);
}

Task<> stoppable(Task<> work, Task<> stop) {
  CancelNode& caller = *co_await CurrentNode{};
  caller.throw_if_cancelled();
  co_await shield(race(std::move(work), stop_on_cancellation(caller, std::move(stop))));
  caller.throw_if_cancelled();
}

}  // namespace detail

void Scope::spawn(Task<> task) {
  ++children_;
  detail::launch(std::move(task), node_, [this](const std::exception_ptr& error) { child_ended(error); });
}

void Scope::cancel(std::string reason) {
  if (!cancelled()) node_.cancel(std::make_shared<const std::string>(std::move(reason)));
}

void Scope::hurry() { node_.hurry(); }

void Scope::child_ended(const std::exception_ptr& error) {
  if (--children_ == 0) child_ended_.notify();
  if (!error) return;
  std::string reason = "a task failed";
  try {
    std::rethrow_exception(error);
  } catch (const Cancelled&) {
    cut_short_ = true;
    if (cancelled()) return;
  } catch (const std::exception& failure) {
    reason = failure.what();
  } catch (...) {
    reason += " with an exception of unknown type";
  }
  if (!first_error_) first_error_ = error;
  cancel(std::move(reason));
}

Task<> with_scope(std::function<Task<>(Scope&)> body) {
  detail::CancelNode* const parent = co_await detail::CurrentNode{};
  Scope scope(parent);
  scope.children_ = 1;
  co_await detail::Enter(scope.node_);
  std::exception_ptr error;
  try {
    co_await body(scope);
  } catch (...) {
    error = std::current_exception();
  }
  scope.child_ended(error);
  co_await detail::shield(scope.child_ended_.until([&] { return scope.children_ == 0; }));
  if (scope.first_error_) std::rethrow_exception(scope.first_error_);
  if (scope.cut_short_) parent->throw_if_cancelled();
}

Task<> grace_period(Duration duration) {
  detail::CancelNode* const parent = co_await detail::CurrentNode{};
  detail::CancelNode node(parent, detail::CancelNode::Kind::grace);
  co_await detail::Enter(node);
  if (co_await detail::ErrorOf(sleep_for(duration))) parent->throw_if_cancelled();
}

}  // namespace muster
