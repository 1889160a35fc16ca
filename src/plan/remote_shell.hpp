#pragma once

// The replica's side of a role's `remote_shell`. session/members/remote_shell.cpp has the coordinator's.

#include <string>

#include "runtime/json.hpp"

namespace muster {

constexpr const char* remote_shell_folder = "/muster-rsh";
/// Both are called like ssh. The second passes its stdin on, and lets its command detach.
constexpr const char* remote_shell_path = "/muster-rsh/rsh";
constexpr const char* mpi_shell_path = "/muster-rsh/mpi-rsh";
/// Where both of them call.
constexpr const char* remote_shell_socket = "/muster-run/rsh";

/// It is both of those files. The socket is there once the agent is, which may be after an image's own entrypoint has
/// started.
constexpr const char* remote_shell_script = R"sh(#!/bin/sh
until [ -S /muster-run/rsh ]; do sleep 0.1 || sleep 1; done
case $0 in *mpi-rsh) set -- --mpi "$@" ;; esac
agent=/muster-run/unpacked
[ -x $agent ] || agent=/muster-agent/agent
exec $agent rsh "$@"
)sh";

/// A volume with executable files, whose content is one of the pod's annotations. Unlike a ConfigMap, it needs no
/// extra object and no rights. Unlike `files`, it is there before an image's own entrypoint starts.
inline JsonObject annotation_volume(const std::string& name, const std::string& annotation,
                                    std::initializer_list<const char*> files) {
  JsonArray items;
  for (const char* file : files) {
    items.emplace_back(
        JsonObject{{"path", file},
                   {"mode", 0755},
                   {"fieldRef", json_object({{"fieldPath", "metadata.annotations['" + annotation + "']"}})}});
  }
  return {{"name", name}, {"downwardAPI", JsonObject{{"items", items}}}};
}

}  // namespace muster
