#include "kube/watch.hpp"

#include <fmt/core.h>

#include <utility>

#include "logs/lines.hpp"
#include "runtime/trace.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;

constexpr Duration refusal_patience = 1min;

Task<> read_events(Client& client, std::string path, WatchState& state, bool are_pods) {
  const std::unique_ptr<http::Response> response = co_await client.open_stream(std::move(path));
  LineSplitter splitter;
  for (auto bytes = co_await response->body().read(); !bytes.empty(); bytes = co_await response->body().read()) {
    for_each_line(splitter.feed(bytes), [&](std::string_view line) {
      // Pods are many, and all who watch them read them into structs.
      const std::optional<Json> event = are_pods ? parse_passing_json(line) : parse_json(line);
      if (!event) throw ApiError::from_reply(410, "an event that is not JSON");
      state.apply(*event);
    });
  }
}

/// The part of `metadata` that every event needs. `meta_of` would also copy the labels and annotations.
struct Identity {
  explicit Identity(Field object) {
    const Field metadata = object["metadata"];
    key = {metadata["namespace"].text(), metadata["name"].text()};
    uid = metadata["uid"].text();
    resource_version = metadata["resourceVersion"].text();
  }

  std::pair<std::string, std::string> key;
  std::string uid;
  std::string resource_version;
};

}  // namespace

void WatchState::update(const Json& object) {
  const Identity current(object);
  const Known before = std::exchange(known_[current.key], {current.uid, current.resource_version});
  if (before.uid == current.uid && before.resource_version == current.resource_version) return;
  if (before.uid != current.uid && !before.uid.empty() && handlers_.removed)
    handlers_.removed(current.key.second, before.uid);
  if (handlers_.changed) handlers_.changed(object);
}

void WatchState::replace(const Listing& page) {
  if (page.first) {
    for (auto& [key, known] : known_) known.listed = false;
  }
  for (const Json& item : page.items) {
    if (const auto found = known_.find(Identity(item).key); found != known_.end()) found->second.listed = true;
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
  const Identity identity(object);
  if (type == "DELETED") {
    known_.erase(identity.key);
    if (handlers_.removed) handlers_.removed(identity.key.second, identity.uid);
  }
  resource_version_ = identity.resource_version;
}

Task<> watch(Client& client, Collection collection, http::Query selectors, WatchHandlers handlers,
             std::chrono::seconds lifetime) {
  const std::function<void(const ApiError&)> refused = handlers.refused;
  WatchState state(std::move(handlers));
  const auto list = [&] {
    return client.list_pages(collection, selectors, [&](const Listing& page) { state.replace(page); });
  };
  co_await list();
  const std::string path = http::with_query(
      fmt::format("{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}", collection.path(), lifetime.count()),
      selectors);
  Backoff backoff(100ms, 10s, 0.5);
  std::optional<TimePoint> refused_since;
  while (true) {
    const TimePoint started = now();
    try {
      if (state.resource_version().empty()) co_await list();
      refused_since.reset();
      co_await with_timeout(lifetime + std::min<Duration>(lifetime, 5s),
                            read_events(client, http::with_query(path, {{"resourceVersion", state.resource_version()}}),
                                        state, collection.plural == "pods"));
    } catch (const Error& error) {
      trace(fmt::format("the watch on {} ended: {}", collection.plural, error.what()));
      const auto* refusal = dynamic_cast<const ApiError*>(&error);
      const bool could_not_list = state.resource_version().empty();
      if (refusal != nullptr && could_not_list && (refusal->status == 401 || refusal->status == 403)) {
        if (!refused_since && refused) refused(*refusal);
        refused_since = refused_since.value_or(now());
        if (!refused && now() - *refused_since >= refusal_patience) throw;
      }
      // Besides 410, a refusal may be a version from the future, or a right to list but not to watch.
      if (refusal != nullptr) state.expire();
    }
    if (now() - started >= std::min<Duration>(lifetime, 10s)) backoff.reset();
    co_await sleep_until(started + backoff.next());
  }
}

Task<> await_object(Client& client, Collection collection, std::string name, std::function<bool(Field)> settled) {
  Latch done;
  bool present = false;
  const auto see = [&](const Json& object) {
    present = !object.is_null();
    if (!done.is_set() && settled(object)) done.set();
  };
  const WatchHandlers handlers{.changed = see,
                               .removed = [&](const std::string&, const std::string&) { see(nullptr); },
                               .listed =
                                   [&] {
                                     if (!present) see(nullptr);
                                   }};
  co_await race(done.wait(),
                watch(client, std::move(collection), {{"fieldSelector", "metadata.name=" + name}}, handlers));
}

Task<> await_removal(Client& client, Collection collection, std::string name, std::string uid) {
  return await_object(client, std::move(collection), std::move(name),
                      [uid = std::move(uid)](Field object) { return Identity(object).uid != uid; });
}

}  // namespace muster::kube
