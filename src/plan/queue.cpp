#include "plan/queue.hpp"

#include "runtime/json.hpp"

namespace muster {

Queue queue_of(const Plan& plan) {
  if (plan.roles.empty()) return {};
  if (!plan.queue.empty()) return {Queue::System::either, plan.queue};
  for (const RoleSpec& role : plan.roles) {
    Labels labels = role.pod.labels;
    labels.insert(plan.labels.begin(), plan.labels.end());
    Labels annotations = role.pod.annotations;
    annotations.insert(plan.annotations.begin(), plan.annotations.end());
    if (labels.contains(kueue_group) || annotations.contains(volcano_group)) return {};
    if (labels.contains(kueue_queue)) return {Queue::System::kueue, labels[kueue_queue]};
    if (annotations.contains(volcano_queue)) return {Queue::System::volcano, annotations[volcano_queue]};
    const Json overlay = parse_json(role.pod.overlay).value_or(nullptr);
    if (Field(overlay)["schedulerName"].text() == "volcano") return {Queue::System::volcano, "default"};
  }
  return {};
}

void settle_queue(Plan& plan, const Queue& found) {
  // Kueue is taken where it cannot be seen which system has the queue.
  if (found.system != Queue::System::volcano) return;
  plan.queue.clear();
  plan.labels.erase(kueue_queue);
  for (RoleSpec& role : plan.roles) {
    role.pod.labels.erase(kueue_queue);
    role.pod.annotations[volcano_queue] = found.name;
  }
}

Labels without_queue_labels(Labels labels) {
  std::erase_if(labels, [](const auto& entry) { return entry.first.starts_with(kueue_prefix); });
  return labels;
}

}  // namespace muster
