#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "http/websocket.hpp"
#include "kube/api_error.hpp"
#include "kube/credentials.hpp"
#include "kube/object.hpp"
#include "runtime/json.hpp"

namespace muster::kube {

/// A kind of object in one namespace, or in all if that is empty.
struct Collection {
  std::string group_version;
  std::string plural;
  std::string namespace_name;

  [[nodiscard]] std::string path() const;
  [[nodiscard]] std::string path(const std::string& name) const { return path() + "/" + http::percent_encode(name); }
};

inline Collection pods(std::string namespace_name) { return {"v1", "pods", std::move(namespace_name)}; }

/// For the `ownerReferences` of an object that is to go with `owner`.
JsonObject owner_reference(Field owner);

struct Listing {
  JsonArray items;
  std::string resource_version;
  /// Its place, if it is one page of several.
  bool first = true;
  bool last = true;
};

struct Deletion {
  std::string uid;
  /// Keep the object until those that it owns are gone.
  bool foreground = false;
  std::optional<std::int64_t> grace_seconds;
};

/// Requests to one API server. Refusals throw `ApiError`.
///
/// Every request here is safe to repeat, and is repeated through throttling and outages for as long as the client's
/// patience lasts. A server that has never answered gets no patience, so a wrong address fails at once,
/// except that a pod gives its own cluster a minute.
class Client {
 public:
  Client(Config config, Notice notice, Duration patience);

  Task<Json> get(std::string path);
  /// Nothing if there is no such object.
  Task<std::optional<Json>> find(std::string path);
  /// Null if there is no such object, or if this account may not see it.
  Task<Json> look(std::string path);
  /// Whether the cluster has this kind of custom resource.
  Task<bool> serves(Collection collection);
  /// All pages, from one snapshot.
  Task<Listing> list(Collection collection, http::Query selectors);
  /// The same, a page at a time. If the snapshot expires on the way, a first page comes again.
  Task<> list_pages(Collection collection, http::Query selectors, std::function<void(Listing)> take);
  /// Makes exactly one object, even if a reply is lost. Someone else's object of that name is an error.
  Task<Json> create(Collection collection, JsonObject object);
  /// Has the server check an object as `create` would, and gives it as it would be stored. Nothing is stored.
  Task<Json> rehearse(Collection collection, JsonObject object);
  /// For reviews, which store nothing.
  Task<Json> post(std::string path, JsonObject object);
  /// A merge patch; conditional if it names a resourceVersion.
  Task<Json> patch(std::string path, JsonObject changes);
  /// Replaces an object, if it is still at the resourceVersion that `object` names.
  Task<Json> replace(std::string path, Json object);
  /// Asks for deletion. Returns false if the object with that UID is already gone.
  Task<bool> remove(std::string path, Deletion deletion);

  /// A successful GET whose body is a stream.
  Task<std::unique_ptr<http::Response>> open_stream(std::string path);
  /// Repeated only while it is certain that the server has not acted. Each of `offers` lists protocols, and the next
  /// is made if a gateway may have refused those. Sets `protocol` to the server's choice.
  Task<std::unique_ptr<http::WebSocket>> open_socket(std::string path, std::vector<std::string> offers,
                                                     std::string& protocol);

  [[nodiscard]] const Config& config() const noexcept { return config_; }
  [[nodiscard]] const std::string& namespace_name() const noexcept { return config_.namespace_name; }
  [[nodiscard]] const std::string& local_host() const noexcept { return http_.local_host(); }
  /// The server's clock, from its last reply, to within a second.
  [[nodiscard]] WallTime server_time() const;

 private:
  /// One try: gets the signed headers, and throws if it fails.
  using Attempt = std::function<Task<>(http::Headers)>;
  Task<> persist(Attempt attempt);
  Task<Json> call(http::Request request);
  Task<std::unique_ptr<http::Response>> send(http::Request request, http::Headers signature);
  void note_reply(const http::Headers& headers);

  Config config_;
  Notice notice_;
  Duration patience_;
  http::Client http_;
  Credentials credentials_;
  Semaphore deletions_{16};
  bool has_answered_ = false;
  bool unreachable_ = false;
  TimePoint retry_after_;
  std::pair<WallTime, TimePoint> clock_reading_{std::chrono::system_clock::now(), now()};
  std::set<std::string> warnings_;
};

}  // namespace muster::kube
