#pragma once

// The implementation behind <muster/task.hpp>. Programs that embed muster must not use `muster::detail`.

#include <coroutine>
#include <cstdint>
#include <memory>
#include <string>

namespace muster::detail {

/// A member of a circular list, or its head. It leaves the list when destroyed.
template <class Owner>
class Link {
 public:
  explicit Link(Owner* owner = nullptr) noexcept : owner_(owner) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { unlink(); }

  void push_back(Link& member) noexcept {
    member.unlink();
    member.previous_ = previous_;
    member.next_ = this;
    previous_->next_ = &member;
    previous_ = &member;
  }
  void unlink() noexcept {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }
  /// The owner of the following member; null at the end of the list.
  [[nodiscard]] Owner* next() const noexcept { return next_->owner_; }

 private:
  Owner* owner_;
  Link* previous_ = this;
  Link* next_ = this;
};

class Wait;

/// One node of the cancellation tree. Cancelling never resumes a coroutine inline.
class CancelNode {
 public:
  enum class Kind : std::uint8_t {
    plain,   // cancelled with its parent
    shield,  // not cancelled with its parent
    grace,   // cancelled with its parent, and when an ancestor is hurried
  };

  explicit CancelNode(CancelNode* parent, Kind kind = Kind::plain);

  void cancel(const std::shared_ptr<const std::string>& reason);
  void hurry();
  void throw_if_cancelled() const;
  /// The reason for the cancellation, or null if the node has not been cancelled.
  [[nodiscard]] const std::shared_ptr<const std::string>& reason() const noexcept { return reason_; }

 private:
  friend Wait;
  Kind kind_;
  bool hurried_ = false;
  std::shared_ptr<const std::string> reason_;
  Link<CancelNode> sibling_{this};
  Link<CancelNode> children_;
  Link<Wait> waits_;
};

/// The base class of every awaitable that really suspends a task. A wait that begins in a cancelled node throws
/// `Cancelled` without starting.
class Wait {
 public:
  Wait() = default;
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  virtual ~Wait() = default;

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> waiter) {
    begin(waiter, *waiter.promise().node);
  }
  void await_resume() const;

  /// Queues the waiting coroutine, so that the loop resumes it.
  void finish() noexcept;
  void resume() const { waiter_.resume(); }

  /// Links this wait into a notifier's list of waiters, and once it has finished, into the loop's queue.
  Link<Wait> queued{this};

 protected:
  virtual void start() = 0;
  /// Called once on cancellation. An override must make sure that `finish` is called, now or later.
  virtual void interrupt() { finish(); }

 private:
  friend CancelNode;
  void begin(std::coroutine_handle<> waiter, CancelNode& node);

  std::coroutine_handle<> waiter_;
  CancelNode* node_ = nullptr;
  bool interrupted_ = false;
  Link<Wait> watched_{this};
};

/// `co_await CurrentNode{}` gives the awaiting task's node, without suspending.
struct CurrentNode {
  CancelNode* node = nullptr;
  [[nodiscard]] bool await_ready() const noexcept { return false; }
  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> waiter) noexcept {
    node = waiter.promise().node;
    return false;
  }
  [[nodiscard]] CancelNode* await_resume() const noexcept { return node; }
};

}  // namespace muster::detail
