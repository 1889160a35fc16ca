#include "jobs/submit/companions.hpp"

#include <fmt/core.h>

namespace muster {

std::vector<JsonObject> Companions::all() const {
  std::vector<JsonObject> objects = lasting;
  objects.insert(objects.end(), owned.begin(), owned.end());
  return objects;
}

Companions companions_of(const Node& job, const std::string& file, const SubmitOptions& options,
                         const std::string& namespace_name) {
  Companions found;
  if (!options.whole_file) return found;
  std::size_t size = 0;
  for (const Node& document : options.whole_file->companions) {
    const Node& own = document["metadata"]["namespace"];
    const bool fits = own.text.empty() || own.text == namespace_name || own.text == job["metadata"]["namespace"].text;
    if (!fits && !options.session.local) {
      throw InputError(fmt::format("{}:{}: {} names the namespace {}, but the job does not go there; name one for both",
                                   file, own.line, describe_document(document), own.text));
    }
    // No job may take with it what another still needs, and Trainer cannot remove a job whose runtime has gone.
    const bool stays = document["kind"].text == "PersistentVolumeClaim" || document["apiVersion"].text != "v1" ||
                       options.whole_file->jobs.size() > 1;
    JsonObject object = object_for(document, document["metadata"]["name"].text, namespace_name);
    // Each job has a copy of its own.
    size += to_json_text(object).size() * options.whole_file->jobs.size();
    if (size > std::size_t{64} << 20) {
      throw InputError(file +
                       ": its other objects, counted once for each of its jobs, are over the limit of 64 MiB; create "
                       "them first, or split the file");
    }
    (stays ? found.lasting : found.owned).push_back(std::move(object));
  }
  return found;
}

std::vector<std::string> notes_on(const JobFile& sorted, bool local) {
  std::vector<std::string> notes;
  std::vector<std::string> names;
  names.reserve(sorted.passed_over.size());
  for (const Node& document : sorted.passed_over) names.push_back(describe_document(document));
  if (!names.empty())
    notes.push_back(fmt::format("muster does not set a cluster up, so it does not create {}", join(names, ", ")));
  if (!local && sorted.jobs.size() > 1 && !sorted.companions.empty())
    notes.emplace_back("the file's jobs share its other objects, so those stay when the jobs have gone");
  return notes;
}

std::vector<std::string> warnings_on_renaming(const JobManifest& manifest, const Companions& beside) {
  const std::string& written = manifest.document["metadata"]["name"].text;
  std::vector<std::string> warnings;
  for (const Json object : written == manifest.name ? std::vector<JsonObject>() : beside.all()) {
    for (const auto& [key, value] : Field(object)["spec"]["selector"].text_map()) {
      if (value != written || !key.ends_with("name") || key.starts_with("app.")) continue;
      warnings.push_back(
          fmt::format("warning: the Service {} selects {}={}, so it will not find the pods of {}; change "
                      "the name in the file instead of using --name",
                      kube::meta_of(object).name, key, value, manifest.name));
    }
  }
  return warnings;
}

Task<Json> find_referent(JobManifest manifest, SubmitOptions options, kube::Client* client) {
  if (!manifest.kind->refers_to) co_return nullptr;
  Labels origins;
  Referent wanted = manifest.kind->refers_to(Cursor(manifest.document, manifest.file, origins)["spec"]);
  const JobFile none;
  const JobFile& file = options.whole_file ? *options.whole_file : none;
  for (const Node& document : wanted.is_namespaced ? file.companions : file.passed_over) {
    if (document["kind"].text == wanted.kind && document["metadata"]["name"].text == wanted.name)
      co_return to_object(document);
  }
  if (client == nullptr) co_return nullptr;
  if (wanted.is_namespaced) wanted.collection.namespace_name = client->namespace_name();
  co_return (co_await ask_unless_dry(options.dry_run, client->look(wanted.collection.path(wanted.name))))
      .value_or(nullptr);
}

}  // namespace muster
