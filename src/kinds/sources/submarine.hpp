#pragma once

#include <optional>
#include <string>

#include "kinds/common/manifest.hpp"
#include "kinds/sources/environment.hpp"

namespace muster {

/// Holds the spec that a job or notebook came from, as JSON and without secrets, for the server to give back.
constexpr const char* submarine_spec_annotation = "submarine.muster/spec";

struct ExperimentOptions {
  /// Replaces the spec's own, unless it is empty.
  std::string name;
  bool local = false;
  /// It needs `git` and `sh`.
  std::string git_image = "alpine/git:2.47.2";
  /// The stored environment that the spec names.
  std::optional<StoredEnvironment> stored;
};

/// Whether a document is one of Submarine's specs, rather than a manifest.
bool is_submarine_spec(const Node& document);
/// An experiment spec as a TFJob or PyTorchJob. Throws `InputError`.
JobManifest from_experiment(const Node& document, const std::string& file, const ExperimentOptions& options);

/// Reads `cpu=4,memory=2048M,nvidia.com/gpu=1`. Throws `InputError`, which names no file.
Labels parse_resource_string(std::string_view text);
Labels read_resource_string(const Cursor& at);

}  // namespace muster
