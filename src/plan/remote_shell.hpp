#pragma once

// The replica's side of a role's `remote_shell`. session/remote_shell.cpp has the coordinator's.

#include <string>

#include "runtime/json.hpp"

namespace muster {

constexpr const char* remote_shell_folder = "/muster-rsh";
constexpr const char* remote_shell_path = "/muster-rsh/rsh";

/// This script is called like ssh. It writes `HOST COMMAND` to a file, tells the coordinator about that file through a
/// FIFO, and waits for the command's exit status.
constexpr const char* remote_shell_script = R"sh(#!/bin/sh
while [ "${1#-}" != "$1" ]; do
  case $1 in -[ilop]) shift ;; esac
  shift
done
call=/muster/.rsh-$$
printf %s "$*" >"$call" && mkfifo "$call.status" || exit 255
exec 3<>"$call.status"
mkfifo /muster/.rsh 2>/dev/null
echo $$ >/muster/.rsh
read -r status <&3
rm -f "$call" "$call.status"
exit "${status:-255}"
)sh";

/// A volume with one executable file, whose content is one of the pod's annotations. Unlike a ConfigMap, it needs no
/// extra object and no rights. Unlike `files`, it is there before an image's own entrypoint starts.
inline JsonObject annotation_volume(const std::string& name, const std::string& annotation, const std::string& file) {
  JsonArray items;
  items.emplace_back(
      JsonObject{{"path", file},
                 {"mode", 0755},
                 {"fieldRef", json_object({{"fieldPath", "metadata.annotations['" + annotation + "']"}})}});
  return {{"name", name}, {"downwardAPI", JsonObject{{"items", items}}}};
}

}  // namespace muster
