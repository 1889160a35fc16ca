#pragma once

// A job's manifest as a session that does what its operator would. docs/jobs.md says where the two differ.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kinds/common/manifest.hpp"
#include "plan/queue.hpp"

namespace muster {

struct JobPlace {
  bool local = false;
  std::string namespace_name;
  /// The folders that stand in for volumes on this machine, by the volume's name.
  Labels stand_ins;
  /// The other objects in the job's file.
  std::vector<JsonObject> objects;
  /// What the manifest refers to, from its file or the cluster. It is null if neither has it.
  Json referent;
};

struct JobPlan {
  Plan plan;
  /// What the user should know.
  std::vector<std::string> notes;
  /// The manifest's own limit for start-up, and for how long it wants to be remembered.
  std::optional<std::chrono::seconds> timeout;
  std::optional<std::chrono::seconds> time_to_live;
  /// What the operator would make besides pods, where a plan has no words for it.
  std::vector<JsonObject> objects;
};

/// Throws `InputError`, with a line for each field that a session cannot honour.
JobPlan plan_job(const JobManifest& job, const JobPlace& place);

/// What a kind's recipe works on.
struct JobDraft {
  const JobManifest& job;
  const JobPlace& place;
  JobPlan result;
  std::vector<std::string> objections;
  /// The job's names in DNS, within its namespace. On this machine they give way to its loopback address.
  std::set<std::string> host_names;

  /// For a part of a manifest that the recipe has written or changed. `node` must outlive the cursor.
  [[nodiscard]] Cursor cursor(const Node& node, const std::string& path);
  /// A name in DNS, or on this machine its loopback address.
  [[nodiscard]] std::string host(const std::string& name) const { return place.local ? "127.0.0.1" : name; }

  /// How replicas name one another: by their pods' Services, or on this machine by its loopback address.
  [[nodiscard]] std::string host_of(const std::string& role, int index) const;
  void note(const std::string& text);
  /// Adds a replica's name to `host_names`. It fails at `at` once there are more than a session can have.
  void add_replicas_name(std::string name, const Cursor& at);
};

/// Refuses a field that only an operator can honour, if it is given.
void refuse_if_given(const Cursor& at, const std::string& why);
/// Refuses a `managedBy` that names another controller than the kind's own.
void refuse_other_manager(const Cursor& at, const std::string& own_prefix);
/// Reads the fields `suspend`, `activeDeadlineSeconds` and `ttlSecondsAfterFinished` that many kinds have.
void apply_lifetime(JobDraft& draft, const Cursor& spec);
/// A headless Service, by which the pods that it selects have names in DNS.
JsonObject headless_service(const std::string& name, const Labels& selector, bool publishes_unready = true);
/// The field's whole number, which must be at least `lowest`, or `fallback` if it is not given.
int count_at(const Cursor& at, int fallback, int lowest = 0);
/// The same for a number of pods, or of groups of them, which has an upper limit too.
int replicas_at(const Cursor& at, int fallback, int lowest = 0);

/// Operators restart without end, unless told otherwise.
constexpr int endless_restarts = 1000000;
/// How long the other ranks get once the one that decides has succeeded.
constexpr std::chrono::seconds time_to_finish{30};
/// The same for those that often have real work left, unless their operator would stop them.
constexpr std::chrono::minutes time_for_late_work{10};
/// The same for ranks that may never exit. Beside parameter servers and a chief, workers are often servers too.
constexpr std::chrono::seconds time_for_servers{5};

}  // namespace muster
