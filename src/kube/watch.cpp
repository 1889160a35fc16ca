#include "kube/watch.hpp"

#include <fmt/core.h>

#include <utility>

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

std::pair<std::string, std::string> key_of(Field object) {
  return {object["metadata"]["namespace"].text(), object["metadata"]["name"].text()};
}

}  // namespace

void WatchState::update(const Json& object) {
  const Field metadata = Field(object)["metadata"];
  const Known current{metadata["uid"].text(), metadata["resourceVersion"].text()};
  const Known before = std::exchange(known_[key_of(object)], current);
  if (before.uid == current.uid && before.resource_version == current.resource_version) return;
  if (before.uid != current.uid && !before.uid.empty() && handlers_.removed)
    handlers_.removed(metadata["name"].text(), before.uid);
  if (handlers_.changed) handlers_.changed(object);
}

void WatchState::replace(const Listing& page) {
  if (page.first) {
    for (auto& [key, known] : known_) known.listed = false;
  }
  for (const Json& item : page.items) {
    if (const auto found = known_.find(key_of(item)); found != known_.end()) found->second.listed = true;
  }
  for (auto entry = known_.begin(); page.last && entry != known_.end();) {
    const bool gone = !entry->second.listed;
    if (gone && handlers_.removed) handlers_.removed(entry->first.second, entry->second.uid);
    entry = gone ? known_.erase(entry) : std::next(entry);
  }
  for (const Json& item : page.items) update(item);
  if (!page.last) return;
  resource_version_ = page.resource_version;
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
    known_.erase(key_of(object));
    if (handlers_.removed) handlers_.removed(object["metadata"]["name"].text(), uid);
  }
  resource_version_ = object["metadata"]["resourceVersion"].text();
}

Task<> watch(Client& client, Collection collection, http::Query selectors, WatchHandlers handlers,
             std::chrono::seconds lifetime) {
  WatchState state(std::move(handlers));
  const auto list = [&] {
    return client.list_pages(collection, selectors, [&](const Listing& page) { state.replace(page); });
  };
  co_await list();
  const std::string path = http::with_query(
      fmt::format("{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}", collection.path(), lifetime.count()),
      selectors);
  Backoff backoff(100ms, 10s, 0.5);
  while (true) {
    const TimePoint started = now();
    try {
      if (state.resource_version().empty()) co_await list();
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
