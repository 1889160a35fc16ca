#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <mutex>
#include <stdexcept>

#include "muster/asio.hpp"
#include "runtime/loop_state.hpp"

namespace muster {
namespace asio = boost::asio;

namespace detail {

class LoopState {
 public:
  explicit LoopState(Loop::Clock clock) : test_clock_(clock == Loop::Clock::test) { door_->context = &context; }
  ~LoopState() {
    const std::lock_guard lock(door_->mutex);
    door_->context = nullptr;
  }

  [[nodiscard]] TimePoint now() const { return test_clock_ ? test_time_ : std::chrono::steady_clock::now(); }

  void schedule(Wait& wait) {
    ready_.push_back(wait.queued);
    if (!std::exchange(turn_posted_, true)) asio::post(context, [this] { run_turn(); });
  }

  Timers::iterator add_timer(TimePoint time, Wait& wait) {
    const auto entry = timers.emplace(time, &wait);
    set_alarm();
    return entry;
  }

  std::function<void()> expect_from_thread(std::function<void()> arrived) {
    ++expected_from_threads_;
    return [this, door = door_, arrived = std::move(arrived)]() mutable {
      const std::lock_guard lock(door->mutex);
      if (door->context == nullptr) return;
      asio::post(*door->context, [this, arrived = std::move(arrived)] {
        --expected_from_threads_;
        arrived();
      });
    };
  }

  void run_until(const bool& done) {
    const auto keep_running = asio::make_work_guard(context);
    context.restart();
    while (!done) {
      if (test_clock_ && context.poll_one() > 0) continue;
      if (test_clock_ && !timers.empty() && expected_from_threads_ == 0) {
        test_time_ = std::max(test_time_, timers.begin()->first);
        fire_timers();
      } else {
        context.run_one();
      }
    }
  }

  asio::io_context context{1};
  Timers timers;

 private:
  struct Door {
    std::mutex mutex;
    asio::io_context* context = nullptr;
  };

  // Waits that finish during a turn are resumed in the next turn, so busy tasks cannot starve I/O.
  void run_turn() {
    turn_posted_ = false;
    Link<Wait> turn;
    while (Wait* wait = ready_.next()) turn.push_back(wait->queued);
    while (Wait* wait = turn.next()) {
      wait->queued.unlink();
      wait->resume();
    }
  }

  void fire_timers() {
    const TimePoint time = now();
    while (!timers.empty() && timers.begin()->first <= time) {
      timers.begin()->second->finish();
      timers.erase(timers.begin());
    }
  }

  void set_alarm() {
    if (test_clock_ || timers.empty() || timers.begin()->first >= alarm_time_) return;
    alarm_time_ = timers.begin()->first;
    alarm_.expires_at(alarm_time_);
    alarm_.async_wait([this](boost::system::error_code error) {
      if (error) return;
      alarm_time_ = TimePoint::max();
      fire_timers();
      set_alarm();
    });
  }

  bool test_clock_;
  TimePoint test_time_;
  Link<Wait> ready_;
  bool turn_posted_ = false;
  asio::steady_timer alarm_{context};
  TimePoint alarm_time_ = TimePoint::max();
  std::size_t expected_from_threads_ = 0;
  std::shared_ptr<Door> door_ = std::make_shared<Door>();
};

namespace {

thread_local LoopState* this_thread_loop = nullptr;

LoopState& current() {
  if (this_thread_loop == nullptr) throw std::logic_error("this thread has no muster::Loop");
  return *this_thread_loop;
}

}  // namespace

void schedule(Wait& wait) noexcept { this_thread_loop->schedule(wait); }
Timers::iterator add_timer(TimePoint time, Wait& wait) { return current().add_timer(time, wait); }
void remove_timer(Timers::iterator timer) { current().timers.erase(timer); }
std::function<void()> expect_from_thread(std::function<void()> arrived) {
  return current().expect_from_thread(std::move(arrived));
}

}  // namespace detail

Loop::Loop(Clock clock) {
  if (detail::this_thread_loop != nullptr) throw std::logic_error("this thread already has a muster::Loop");
  state_ = std::make_unique<detail::LoopState>(clock);
  detail::this_thread_loop = state_.get();
}

Loop::~Loop() { detail::this_thread_loop = nullptr; }

void Loop::run_root(Task<> task) {
  detail::CancelNode root(nullptr);
  bool done = false;
  std::exception_ptr error;
  detail::launch(std::move(task), root, [&](const std::exception_ptr& result) {
    error = result;
    done = true;
  });
  state_->run_until(done);
  if (error) std::rethrow_exception(error);
}

TimePoint now() { return detail::current().now(); }
asio::io_context& io_context() { return detail::current().context; }

struct Signals::State {
  asio::signal_set set{io_context()};
};

Signals::Signals(std::initializer_list<int> numbers) : state_(std::make_unique<State>()) {
  for (const int number : numbers) state_->set.add(number);
}

Signals::~Signals() = default;

Task<int> Signals::next() {
  const auto [error, number] = co_await state_->set.async_wait(UseTask{[this] { state_->set.cancel(); }});
  if (error) throw Error("cannot wait for signals: " + error.message());
  co_return number;
}

}  // namespace muster
