#include "kube/watch.hpp"

#include <fmt/core.h>

#include <set>

#include "logs/lines.hpp"
#include "runtime/trace.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;

Task<> read_events(Client& client, std::string path, WatchState& state) {
  const std::unique_ptr<http::Response> response = co_await client.open_stream(std::move(path));
  LineSplitter splitter;
  for (auto bytes = co_await response->body().read(); !bytes.empty(); bytes = co_await response->body().read()) {
    for_each_line(splitter.feed(bytes), [&](std::string_view line) {
      const std::optional<Json> event = parse_json(line);
      if (!event) throw ApiError::from_reply(410, "an event that is not JSON");
      state.apply(*event);
    });
  }
}

}  // namespace

void WatchState::update(const Json& object) {
  const Field metadata = Field(object)["metadata"];
  Known& known = by_uid_[metadata["uid"].text()];
  if (known.resource_version == metadata["resourceVersion"].text()) return;
  known = {metadata["name"].text(), metadata["resourceVersion"].text()};
  if (handlers_.changed) handlers_.changed(object);
}

void WatchState::replace(const Listing& listing) {
  std::set<std::string> present;
  for (const Json& item : listing.items) present.insert(Field(item)["metadata"]["uid"].text());
  for (auto entry = by_uid_.begin(); entry != by_uid_.end();) {
    const bool gone = !present.contains(entry->first);
    if (gone && handlers_.removed) handlers_.removed(entry->second.name, entry->first);
    entry = gone ? by_uid_.erase(entry) : std::next(entry);
  }
  for (const Json& item : listing.items) update(item);
  resource_version_ = listing.resource_version;
  if (handlers_.listed) handlers_.listed();
}

void WatchState::apply(const Json& event) {
  const std::string type = Field(event)["type"].text();
  const Field object = Field(event)["object"];
  if (type == "ERROR")
    throw ApiError::from_reply(static_cast<int>(object["code"].integer()), to_json_text(object.json()));
  if (type != "BOOKMARK") update(object.json());
  if (type == "DELETED") {
    const std::string uid = object["metadata"]["uid"].text();
    by_uid_.erase(uid);
    if (handlers_.removed) handlers_.removed(object["metadata"]["name"].text(), uid);
  }
  resource_version_ = object["metadata"]["resourceVersion"].text();
}

Task<> watch(Client& client, Collection collection, http::Query selectors, WatchHandlers handlers,
             std::chrono::seconds lifetime) {
  WatchState state(std::move(handlers));
  state.replace(co_await client.list(collection, selectors));
  const std::string path = http::with_query(
      fmt::format("{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}", collection.path(), lifetime.count()),
      selectors);
  Backoff backoff(100ms, 10s, 0.5);
  while (true) {
    const TimePoint started = now();
    try {
      if (state.resource_version().empty()) state.replace(co_await client.list(collection, selectors));
      co_await with_timeout(
          lifetime + std::min<Duration>(lifetime, 5s),
          read_events(client, http::with_query(path, {{"resourceVersion", state.resource_version()}}), state));
    } catch (const Error& error) {
      trace(fmt::format("the watch on {} ended: {}", collection.plural, error.what()));
      // Besides 410, a refusal may be a version from the future, or a right to list but not to watch.
      if (dynamic_cast<const ApiError*>(&error) != nullptr) state.expire();
    }
    if (now() - started >= std::min<Duration>(lifetime, 10s)) backoff.reset();
    co_await sleep_until(started + backoff.next());
  }
}

}  // namespace muster::kube
