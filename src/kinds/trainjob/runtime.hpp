#pragma once

// A TrainJob's runtime, and the JobSet that the two make together.

#include "kinds/common/job_plan.hpp"

namespace muster {

constexpr const char* trainer_api = "trainer.kubeflow.org/v1alpha1";
/// The name of the container that trains. In the stock runtimes a replicated Job has it too.
constexpr const char* node_name = "node";

Referent runtime_named_in(const Cursor& spec);
/// The runtime's `spec`, from the job's file or the cluster, or else muster's own equivalent of a stock one.
Json runtime_of(JobDraft& draft, const Cursor& spec);

/// The runtime's `template`, as it is changed step by step.
class SetTemplate {
 public:
  /// It applies the TrainJob's patches, its initializers, and its trainer's container. Throws `InputError`.
  SetTemplate(Field runtime, const Cursor& spec);

  /// The name of the replicated Job that trains.
  [[nodiscard]] const std::string& trainer() const { return trainer_; }
  [[nodiscard]] Field job(const std::string& name) const;
  [[nodiscard]] Field node_container(const std::string& job_name) const;
  [[nodiscard]] Field whole() const { return json_; }

  /// Each of these merges `fields` into a part of a replicated Job.
  void patch_job(const std::string& name, JsonObject fields);
  void patch_pod(const std::string& name, const JsonObject& pod_template);
  void patch_container(const std::string& name, const std::string& container, JsonObject fields);
  void set_size(const std::string& name, int pods);

 private:
  [[nodiscard]] std::string job_for_step(const std::string& step) const;
  void apply_patches(const Cursor& spec);

  Json json_;
  std::string trainer_;
};

}  // namespace muster
