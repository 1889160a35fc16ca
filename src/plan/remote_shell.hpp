#pragma once

// The replica's side of a role's `remote_shell`. session/members/remote_shell.cpp has the coordinator's.

#include <string>

#include "runtime/json.hpp"

namespace muster {

constexpr const char* remote_shell_folder = "/muster-rsh";
/// It is called like ssh, as `rsh` in that folder is, but passes its stdin on and lets its command detach.
constexpr const char* mpi_shell_path = "/muster-rsh/mpi-rsh";
/// The agent puts the folder that this variable names first in the PATH, so that `ssh` is muster's too.
constexpr const char* ssh_folder_variable = "MUSTER_SSH_FOLDER";
/// Where all of them call.
constexpr const char* remote_shell_socket = "/muster-run/rsh";

/// It is each of those files. The socket is there once the agent is, which may be after an image's own entrypoint has
/// started.
constexpr const char* remote_shell_script = R"sh(#!/bin/sh
until [ -S /muster-run/rsh ]; do sleep 0.1 || sleep 1; done
mode=rsh
case $0 in *mpi-rsh) set -- --mpi "$@" ;; *ssh) mode=ssh ;; esac
agent=/muster-run/unpacked
[ -x $agent ] || agent=/muster-agent/agent
exec $agent $mode "$@"
)sh";

/// An executable file of a `downwardAPI` volume, whose content is one of the pod's annotations. Unlike a ConfigMap, it
/// needs no extra object and no rights. Unlike `files`, it is there before an image's own entrypoint starts.
inline JsonObject annotation_file(const std::string& file, const std::string& annotation) {
  return {{"path", file},
          {"mode", 0755},
          {"fieldRef", json_object({{"fieldPath", "metadata.annotations['" + annotation + "']"}})}};
}

}  // namespace muster
