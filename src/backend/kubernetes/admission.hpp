#pragma once

// Gets muster's objects past the rules of a namespace.

#include "backend/kubernetes/concessions.hpp"
#include "kube/client.hpp"

namespace muster {

constexpr const char* record_label = "muster/record";

/// One for all the objects that belong together, so that what a refusal has taught holds for the rest.
class Admission {
 public:
  /// The client must outlive it.
  Admission(kube::Client& client, kube::Notice notice) : client_(client), notice_(std::move(notice)) {}

  /// As the client's, but it tries again for as long as a refusal shows what to concede. Where the records of finished
  /// jobs have used up a quota, it removes the oldest. The object, which may be large, must outlive the call.
  Task<Json> create(kube::Collection collection, const JsonObject& object);
  /// The same as a dry run, which removes nothing.
  Task<Json> rehearse(kube::Collection collection, JsonObject object);
  /// For a Job of `podless_job_spec`. Kueue may suspend that, which stops its deadline. It is then made anew as a Job
  /// that has finished, whose time to live runs regardless.
  Task<Json> create_timer(kube::Collection collection, JsonObject job);

  Concessions concessions;
  bool tells_concessions = true;

 private:
  Task<Json> persist(const JsonObject& object, std::function<Task<Json>(JsonObject)> send);
  /// Returns false, and removes nothing, if fewer than `excess` can go.
  Task<bool> remove_oldest_record(std::int64_t excess);

  kube::Client& client_;
  kube::Notice notice_;
  /// When a quota can be expected to have counted the last removal.
  TimePoint recounted_at_;
  /// Its UID. It may be a record's, which must not make room for its own ConfigMap.
  std::string last_timer_;
};

/// A pod as the controller of an object with a pod template would make it.
JsonObject pod_from_template(const std::string& name, Field pod_template);

}  // namespace muster
