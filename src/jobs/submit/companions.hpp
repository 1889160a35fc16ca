#pragma once

// What a job gets from the other documents in its file.

#include "jobs/submit/submit.hpp"

namespace muster {

/// `job` is its document. Throws `InputError` for an object that names another namespace than the job goes to.
Companions companions_of(const Node& job, const std::string& file, const SubmitOptions& options,
                         const std::string& namespace_name);
/// What the user should know about the file's other documents.
std::vector<std::string> notes_on(const JobFile& sorted, bool local);
/// A warning for each Service that selects the job's pods by the name that --name has replaced.
std::vector<std::string> warnings_on_renaming(const JobManifest& manifest, const Companions& beside);
/// The object that a manifest refers to, from its file or else from the cluster. It is null if neither has it.
Task<Json> find_referent(JobManifest manifest, SubmitOptions options, kube::Client* client);

}  // namespace muster
