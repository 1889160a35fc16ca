#pragma once

// A job's manifest as a session that does what its operator would. docs/jobs.md says where the two differ.

#include <optional>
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
};

struct JobPlan {
  Plan plan;
  /// What the user should know.
  std::vector<std::string> notes;
  /// The manifest's own limit for start-up, and for how long it wants to be remembered.
  std::optional<std::chrono::seconds> timeout;
  std::optional<std::chrono::seconds> time_to_live;
};

/// Throws `InputError`, naming any field that a session cannot honour.
JobPlan plan_job(const JobManifest& job, const JobPlace& place);

/// What a kind's recipe works on.
struct JobDraft {
  const JobManifest& job;
  const JobPlace& place;
  JobPlan result;

  /// How replicas name one another: by their pods' Services, or on this machine by its loopback address.
  [[nodiscard]] std::string host_of(const std::string& role, int index) const;
  void note(const std::string& text);
};

/// Refuses a field that only an operator can honour, if it is given.
void refuse_if_given(const Cursor& at, const std::string& why);
/// The field's whole number, which must be at least `lowest`, or `fallback` if it is not given.
int count_at(const Cursor& at, int fallback, int lowest = 0);

/// Operators restart without end, unless told otherwise.
constexpr int endless_restarts = 1000000;
/// How long the other ranks get once the one that decides has succeeded.
constexpr std::chrono::seconds time_to_finish{30};
/// The same for ranks that may never exit. Beside parameter servers and a chief, workers are often servers too.
constexpr std::chrono::seconds time_for_servers{5};

}  // namespace muster
