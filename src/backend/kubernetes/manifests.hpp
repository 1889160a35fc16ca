#pragma once

// Builds the objects that a session is made of. It does no I/O.

#include <string>

#include "backend/kubernetes/agent_manifest.hpp"
#include "backend/kubernetes/concessions.hpp"

namespace muster {

namespace label {
constexpr const char* session = "muster/session";
constexpr const char* kind = "muster/kind";
constexpr const char* anchor = "muster/anchor";
constexpr const char* role = "muster/role";
constexpr const char* index = "muster/index";
/// This marks the pod of a detached coordinator.
constexpr const char* coordinator = "muster/coordinator";
}  // namespace label

/// A pod's annotation with the name of its main container. kubectl reads it too.
constexpr const char* main_container_annotation = "kubectl.kubernetes.io/default-container";
/// A pod's annotation with its role's ports, as JSON.
constexpr const char* ports_annotation = "muster/ports";
constexpr const char* pod_workspace = "/muster";
constexpr const char* dry_run_uid = "00000000-0000-0000-0000-000000000000";

/// Text that the kubelet replaces with a variable's value, once it is in a container's command or environment.
std::string variable_in_pod(const std::string& name);

/// What a policy may look for in any object, and finds in a job's own pods.
struct Likeness {
  std::string image;
  Labels labels;
};
/// That of the first role. The image is empty for a plan without roles.
Likeness likeness_of(const Plan& plan);
/// Leaves out the labels that mean something to muster, Kueue or the controller of Jobs.
Labels lendable(Labels labels);

/// What every object of one session has in common.
struct Ownership {
  std::string session;
  std::string namespace_name;
  Labels labels;
  Labels annotations;
  /// The anchor is a Job unless Jobs are forbidden.
  bool anchor_is_job = true;
  std::string anchor_uid;
  /// The anchor's own ownerReferences.
  JsonArray anchor_owners;
  /// Whether its objects set blockOwnerDeletion.
  bool blocks_anchor = true;
  Likeness likeness;
};

JsonObject owned_metadata(const Ownership& owner, const std::string& name, Labels labels, Labels annotations);
/// The annotations that ask autoscalers not to take a pod's node away, unless the user has given others.
Labels with_disruption_guards(const Ownership& owner, Labels annotations);

JsonObject anchor_manifest(const Ownership& owner, Duration lease, const Labels& annotations);
/// The spec of a Job that runs nothing. The cluster deletes it after `lifetime`, with all that it owns.
JsonObject podless_job_spec(Duration lifetime, const Likeness& likeness);
JsonObject headless_service_manifest(const Ownership& owner);
JsonObject exposed_service_manifest(const Ownership& owner, const ServicePlan& service);
JsonObject agent_config_map_manifest(const Ownership& owner, const std::string& name, std::string_view file);

struct PodManifest {
  JsonObject object;
  PodShape shape;
};
PodManifest pod_manifest(const Ownership& owner, const ReplicaRequest& request, const AgentSetup& agent);

}  // namespace muster
