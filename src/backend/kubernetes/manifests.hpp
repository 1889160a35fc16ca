#pragma once

// Builds the objects that a session is made of. It does no I/O.

#include <string>

#include "backend/kubernetes/agent_manifest.hpp"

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
constexpr int unprivileged_user = 65532;
constexpr const char* dry_run_uid = "00000000-0000-0000-0000-000000000000";

/// Text that the kubelet replaces with a variable's value, once it is in a container's command or environment.
std::string variable_in_pod(const std::string& name);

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
  /// It is false if the account lacks the rights that the cluster demands for blockOwnerDeletion.
  bool blocks_anchor = true;
  /// Pods meet the `restricted` Pod Security level.
  bool restricted = false;
};

JsonObject owned_metadata(const Ownership& owner, const std::string& name, Labels labels, Labels annotations);
/// Makes a pod's spec meet the `restricted` Pod Security level.
void restrict_pod(JsonObject& spec, int user);

JsonObject anchor_manifest(const Ownership& owner, Duration lease, const Labels& annotations);
/// The spec of a Job that runs nothing. The cluster deletes it after `lifetime`, with all that it owns.
JsonObject podless_job_spec(Duration lifetime);
JsonObject headless_service_manifest(const Ownership& owner);
JsonObject exposed_service_manifest(const Ownership& owner, const ServicePlan& service);
JsonObject agent_config_map_manifest(const Ownership& owner, const std::string& name, std::string_view file);

struct PodManifest {
  JsonObject object;
  PodShape shape;
};
PodManifest pod_manifest(const Ownership& owner, const ReplicaRequest& request, const AgentSetup& agent);

}  // namespace muster
