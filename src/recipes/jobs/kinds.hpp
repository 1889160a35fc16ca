#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace muster {

/// One version of an operator's custom resource.
struct JobKind {
  enum class Family : std::uint8_t { tensorflow, pytorch, mpi, spark };
  Family family;
  std::string_view name;
  std::string_view group_version;
  /// As `--type` takes it, and as Arena names it.
  std::string_view type;
  std::string_view plural;
  /// The key in `spec` that holds the roles, and the container that runs the program, where one is prescribed.
  std::string_view replicas_key;
  std::string_view container;
};

inline constexpr std::array<JobKind, 5> job_kinds{{
    {JobKind::Family::tensorflow, "TFJob", "kubeflow.org/v1", "tfjob", "tfjobs", "tfReplicaSpecs", "tensorflow"},
    {JobKind::Family::pytorch, "PyTorchJob", "kubeflow.org/v1", "pytorchjob", "pytorchjobs", "pytorchReplicaSpecs",
     "pytorch"},
    {JobKind::Family::mpi, "MPIJob", "kubeflow.org/v1", "mpijob", "mpijobs", "mpiReplicaSpecs", ""},
    {JobKind::Family::mpi, "MPIJob", "kubeflow.org/v2beta1", "mpijob", "mpijobs", "mpiReplicaSpecs", ""},
    {JobKind::Family::spark, "SparkApplication", "sparkoperator.k8s.io/v1beta2", "sparkjob", "sparkapplications", "",
     ""},
}};

/// The family's first version.
constexpr const JobKind& kind_of(JobKind::Family family) {
  for (const JobKind& kind : job_kinds) {
    if (kind.family == family) return kind;
  }
  return job_kinds.front();
}

}  // namespace muster
