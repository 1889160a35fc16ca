#include "server/shared/feeds.hpp"

namespace muster::server {

Task<> Feed::until(std::function<bool()> condition) {
  co_await changed_.until([&] { return has_ended_ || condition(); });
  if (failure_ && !condition()) std::rethrow_exception(failure_);
}

Task<> Feeds::run() {
  co_await with_scope([this](Scope& scope) {
    scope_ = &scope;
    return forever();
  });
}

void Feeds::start(const std::string& key, std::shared_ptr<Feed> feed) {
  feeds_[key] = feed;
  scope_->spawn(keep(key, std::move(feed)));
}

void Feeds::forget_if_ended(const std::string& key) {
  if (feeds_.contains(key) && feeds_.at(key)->has_ended_) feeds_.erase(key);
}

std::shared_ptr<Feed> Feeds::reader_of(const std::shared_ptr<Feed>& feed) {
  ++feed->readers_;
  return {feed.get(), [feed](Feed*) {
            --feed->readers_;
            feed->last_left_ = now();
            feed->changed_.notify();
          }};
}

Task<> Feeds::keep(std::string key, std::shared_ptr<Feed> feed) {
  const auto forget = [&] {
    if (feeds_.contains(key) && feeds_.at(key) == feed) feeds_.erase(key);
  };
  const auto produce = [&]() -> Task<> {
    try {
      co_await feed->produce();
    } catch (const Cancelled&) {
      throw;
    } catch (const std::exception&) {
      // Its readers get the failure, and the next client gets another try.
      feed->failure_ = std::current_exception();
      forget();
    }
    feed->has_ended_ = true;
    feed->changed_.notify();
  };
  const auto until_unwanted = [&]() -> Task<> {
    while (feed->readers_ > 0 || now() < feed->last_left_ + feed->linger_) {
      co_await feed->changed_.until([&] { return feed->readers_ == 0; });
      co_await sleep_until(feed->last_left_ + feed->linger_);
    }
    forget();
  };
  co_await alongside(until_unwanted(), produce());
}

}  // namespace muster::server
