#include "server/shared/list_feed.hpp"

namespace muster::server {
using namespace std::chrono_literals;

Task<std::shared_ptr<const Listing>> ListFeed::next(std::shared_ptr<const Listing> known) {
  const TimePoint written = known ? TimePoint() : cluster_.shared->written_at;
  co_await until([&] { return listing_ != known && listed_at_ >= written; });
  co_return listing_;
}

Task<> ListFeed::produce() {
  Shared& shared = *cluster_.shared;
  bool is_stale = false;
  const auto keep_listing = [&]() -> Task<> {
    while (true) {
      // Also when nothing has changed, so that proxies keep the streams and durations move on.
      co_await with_timeout(
          30s, shared.news.until([&] { return is_stale || (listing_ && shared.written_at > listed_at_); }));
      is_stale = false;
      const TimePoint began = now();
      listing_ = co_await Access(cluster_, the_server()).listing(place_, "");
      listed_at_ = began;
      changed_.notify();
      co_await sleep_for(500ms);
    }
  };
  Access access(cluster_, the_server());
  co_await alongside(keep_listing(), access.all_in(place_, "").watch([&] {
    is_stale = true;
    shared.changed_at = now();
    shared.news.notify();
  }));
}

}  // namespace muster::server
