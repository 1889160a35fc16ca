#pragma once

// A file as people keep it: one job or several, and the objects that they need.

#include "kinds/common/manifest.hpp"

namespace muster {

struct JobFile {
  /// Whatever is not one of the following.
  std::vector<Node> jobs;
  /// The objects that are created with the jobs.
  std::vector<Node> companions;
  /// The cluster's own objects, which only its administrator makes. A job may still refer to one of them.
  std::vector<Node> passed_over;
};

/// Throws `InputError` if there is no job, or if one of the other objects has no name or stands twice.
JobFile sort_documents(std::vector<Node> documents, const std::string& file);
/// As in `the ConfigMap settings`.
std::string describe_document(const Node& document);

}  // namespace muster
