#pragma once

#include <functional>
#include <map>
#include <string>

#include "kube/client.hpp"
#include "kube/object.hpp"

namespace muster::kube {

/// Called inline as changes are read, so nothing queues between the server and the consumer.
struct WatchHandlers {
  /// An object is new or has changed.
  std::function<void(const Json&)> changed;
  /// The object with this name and UID is gone, or no longer selected.
  std::function<void(const std::string& name, const std::string& uid)> removed;
  /// A whole list has been passed on. It comes again after each gap in the watch.
  std::function<void()> listed;
  /// The server has begun to refuse the watch, and it goes on trying; `listed` tells when it works again. Without this
  /// handler, a refusal that lasts a minute is thrown.
  std::function<void(const ApiError&)> refused;
};

/// Where a watch stands. It does no I/O.
class WatchState {
 public:
  explicit WatchState(WatchHandlers handlers) : handlers_(std::move(handlers)) {}

  /// Takes a list, or its pages in turn, and reports how it differs from what was known.
  /// An object's removal comes before the arrival of its namesake.
  void replace(const Listing& page);
  /// Takes one event of the stream. Throws `ApiError` for an ERROR event.
  void apply(const Json& event);
  /// Where to resume; empty if a list is needed.
  [[nodiscard]] const std::string& resource_version() const noexcept { return resource_version_; }
  void expire() { resource_version_.clear(); }

 private:
  struct Known {
    std::string uid;
    std::string resource_version;
    bool listed = true;
  };
  /// Namespace and name.
  using Key = std::pair<std::string, std::string>;
  void update(const Json& object);

  WatchHandlers handlers_;
  std::map<Key, Known> known_;
  std::string resource_version_;
};

/// Lists and then watches, until cancelled. A failure of the first list is thrown, and later outages are outlasted.
/// The server is asked to end each connection after `lifetime`, and one that lasts much longer is taken for dead.
Task<> watch(Client& client, Collection collection, http::Query selectors, WatchHandlers handlers,
             std::chrono::seconds lifetime = std::chrono::seconds(90));

/// Waits until `settled` returns true for the object of that name. It is given null while there is no such object.
Task<> await_object(Client& client, Collection collection, std::string name, std::function<bool(Field)> settled);
/// Waits until the object with that UID no longer exists.
Task<> await_removal(Client& client, Collection collection, std::string name, std::string uid);

}  // namespace muster::kube
