#include "muster/detail/wait.hpp"

#include <algorithm>
#include <random>

#include "runtime/loop_state.hpp"

namespace muster {
namespace detail {

CancelNode::CancelNode(CancelNode* parent, Kind kind) : kind_(kind) {
  if (parent == nullptr) return;
  parent->children_.push_back(sibling_);
  if (kind != Kind::shield) reason_ = parent->reason_;
  if (parent->hurried_) hurry();
}

void CancelNode::cancel(const std::shared_ptr<const std::string>& reason) {
  if (reason_) return;
  reason_ = reason;
  while (Wait* wait = waits_.next()) {
    wait->watched_.unlink();
    wait->interrupted_ = true;
    wait->interrupt();
  }
  for (CancelNode* child = children_.next(); child != nullptr; child = child->sibling_.next()) {
    if (child->kind_ != Kind::shield) child->cancel(reason);
  }
}

void CancelNode::hurry() {
  hurried_ = true;
  if (kind_ == Kind::grace) cancel(std::make_shared<const std::string>("hurried"));
  for (CancelNode* child = children_.next(); child != nullptr; child = child->sibling_.next()) child->hurry();
}

void CancelNode::throw_if_cancelled() const {
  if (reason_) throw Cancelled(reason_);
}

void Wait::begin(std::coroutine_handle<> waiter, CancelNode& node) {
  node.throw_if_cancelled();
  waiter_ = waiter;
  node_ = &node;
  node.waits_.push_back(watched_);
  start();
}

void Wait::finish() noexcept {
  watched_.unlink();
  schedule(*this);
}

void Wait::await_resume() const {
  if (interrupted_) node_->throw_if_cancelled();
}

namespace {

class TimerWait : public Wait {
 public:
  explicit TimerWait(TimePoint time) : time_(time) {}

 protected:
  void interrupt() override {
    remove_timer(timer_);
    finish();
  }

 private:
  void start() override { timer_ = add_timer(time_, *this); }

  TimePoint time_;
  Timers::iterator timer_;
};

class QueueWait : public Wait {
 public:
  explicit QueueWait(Link<Wait>& queue) : queue_(queue) {}

 private:
  void start() override { queue_.push_back(queued); }
  Link<Wait>& queue_;
};

/// Wraps a wait that is the last step of its coroutine. On cancellation it stores `Cancelled` directly in the promise,
/// because throwing it and unwinding to the promise would cost more than everything else in the wait.
template <class Base>
class Last : public Base {
 public:
  using Base::Base;
  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> waiter) {
    promise_ = &waiter.promise();
    Base::await_suspend(waiter);
  }
  /// Returns false if the wait was cancelled.
  bool await_resume() const { return !promise_->error; }

 private:
  void interrupt() override {
    promise_->error = std::make_exception_ptr(Cancelled(promise_->node->reason()));
    Base::interrupt();
  }
  PromiseBase* promise_ = nullptr;
};

class NextTurn : public Wait {
  void start() override { finish(); }
};

}  // namespace
}  // namespace detail

Task<> sleep_until(TimePoint time) { co_await detail::Last<detail::TimerWait>(time); }

Task<> sleep_for(Duration duration) {
  const TimePoint start = now();
  co_await detail::Last<detail::TimerWait>(start + std::min(duration, TimePoint::max() - start));
}

Task<> yield() { co_await detail::NextTurn(); }

Task<> forever() {
  detail::Link<detail::Wait> never;
  co_await detail::Last<detail::QueueWait>(never);
}

void Notifier::notify() noexcept {
  while (detail::Wait* wait = waiters_.next()) wait->finish();
}

Task<> Notifier::wait() { co_await detail::Last<detail::QueueWait>(waiters_); }

Task<> Notifier::until(std::function<bool()> condition) {
  while (!condition()) {
    if (!co_await detail::Last<detail::QueueWait>(waiters_)) break;
  }
}

void Latch::set() noexcept {
  set_ = true;
  changed_.notify();
}

Task<> Latch::wait() {
  return changed_.until([this] { return set_; });
}

Duration Backoff::next() {
  thread_local std::minstd_rand random{std::random_device{}()};
  const Duration delay = std::min(next_, longest_);
  next_ = delay < longest_ / 2 ? delay * 2 : longest_;
  const double stretch = jitter_ * std::uniform_real_distribution<double>()(random);
  return delay + std::chrono::duration_cast<Duration>(delay * stretch);
}

}  // namespace muster
