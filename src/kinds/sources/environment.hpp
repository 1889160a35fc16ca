#pragma once

// A name for an image and its packages, for notebooks and experiments alike.

#include <optional>
#include <string>
#include <vector>

#include "plan/cursor.hpp"
#include "runtime/json.hpp"

namespace muster {

struct StoredEnvironment {
  std::string name;
  std::string image;
  std::string description;
  std::string kernel;
  std::vector<std::string> channels;
  std::vector<std::string> conda;
  std::vector<std::string> pip;
};

/// From Submarine's EnvironmentSpec, in which any field may be missing. Throws `InputError`.
StoredEnvironment read_environment(const Cursor& at);
StoredEnvironment read_environment_file(const Node& document, const std::string& file);
/// Reads a spec's `environment`. Its fields replace those of the `stored` environment that it names.
StoredEnvironment environment_of(const Cursor& at, const std::optional<StoredEnvironment>& stored);
JsonObject to_json(const StoredEnvironment& environment);
/// Throws `InputError` unless it can be stored.
void check_storable(const StoredEnvironment& environment);

/// The name of the stored environment that a Submarine spec needs. It is empty if the spec needs none.
std::string environment_named_in(const Node& spec);

/// Has an init step install the packages into a volume, and puts them on the paths of the pod's first container, which
/// must have a command.
/// If conda brings a Python, which then stands in for the image's, `for_python` is installed with it.
void add_packages(JsonObject& pod, const StoredEnvironment& environment, const std::string& for_python = "");

}  // namespace muster
