#include "kinds/common/job_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kinds/sources/submarine.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"

namespace muster {

std::string JobDraft::host_of(const std::string& role, int index) const {
  return place.local ? "127.0.0.1" : replica_name(job.name + "-" + role, index);
}

void JobDraft::note(const std::string& text) {
  if (std::count(result.notes.begin(), result.notes.end(), text) == 0) result.notes.push_back(text);
}

void refuse_if_given(const Cursor& at, const std::string& why) {
  if (!at || (at.is_scalar() ? at.text() == "false" : at.node().children.empty())) return;
  at.fail("a session cannot honour this, " + why + "; remove it, or use --via operator");
}

int count_at(const Cursor& at, int fallback, int lowest) {
  if (!at) return fallback;
  if (at.integer() < lowest) at.fail(fmt::format("it must be at least {}", lowest));
  return at.integer();
}

JobPlan plan_job(const JobManifest& job, const JobPlace& place) {
  JobDraft draft{job, place, {.plan = {.name = job.name, .type = job.kind->type}}};
  Plan& plan = draft.result.plan;
  const Cursor root(job.document, job.file, plan.origins);
  job.kind->plan(draft, root["spec"]);
  plan.labels = root["metadata"]["labels"].text_map();
  std::erase_if(plan.labels, [](const auto& entry) {
    return entry.first.starts_with("muster/") || !is_label_key(entry.first) || !is_label_value(entry.second);
  });
  // A manifest for Kueue is suspended so that Kueue can start it.
  if (queue_of(plan).system == Queue::System::kueue) plan.suspended = false;
  if (const Cursor spec = root["metadata"]["annotations"][submarine_spec_annotation])
    plan.annotations[submarine_spec_annotation] = spec.text();
  validate(plan);
  return std::move(draft.result);
}

}  // namespace muster
