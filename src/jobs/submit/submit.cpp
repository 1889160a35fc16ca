#include "jobs/submit/submit.hpp"

#include <fmt/core.h>

#include "backend/kubernetes/anchor_object.hpp"
#include "jobs/cluster/standing_jobs.hpp"
#include "jobs/notebooks/environments.hpp"
#include "jobs/notebooks/notebooks.hpp"
#include "jobs/submit/archive.hpp"
#include "jobs/submit/companions.hpp"
#include "jobs/submit/objects.hpp"
#include "kube/queues.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/session_file.hpp"
#include "runtime/worker.hpp"

namespace muster {
namespace {

/// A ConfigMap holds a little more than this.
constexpr std::size_t largest_code = 1'000'000;

std::string namespace_in(const Node& document) {
  return document[is_submarine_spec(document) ? "meta" : "metadata"]["namespace"].text;
}

std::string namespace_or_default(const Destination& destination) {
  return destination.namespace_name.empty() ? "default" : destination.namespace_name;
}

Task<JsonObject> code_map(Script script) {
  const Parcel code = co_await run_blocking([path = script.path, chosen = co_await choose_files(code_of(script))] {
    return parcel_of(path, largest_code, chosen);
  });
  if (code.size > largest_code) {
    throw InputError(fmt::format(
        "{} is {} bytes, but an operator's job gets its code from a ConfigMap, which holds 1 MB; use --via session",
        script.path, code.size));
  }
  co_return JsonObject{{"apiVersion", "v1"},
                       {"kind", "ConfigMap"},
                       {"metadata", json_object({{"name", code_map_name(script.name)}})},
                       {"binaryData", json_object({{"code", base64_encode(code.bytes)}})}};
}

void check_queue_name(const std::string& queue) {
  if (!is_label_value(queue)) throw InputError(fmt::format("\"{}\" cannot be a queue's name", queue));
}

/// The first image and all the labels that stand in a manifest.
void gather_likeness(Field part, Likeness& likeness) {
  if (likeness.image.empty()) likeness.image = part["image"].text();
  likeness.labels.merge(lendable(part["labels"].text_map()));
  for (const Field item : part.items()) gather_likeness(item, likeness);
  for (const auto& entry : part.text_map()) gather_likeness(part[entry.first], likeness);
}

/// Names the queue in the way of its system. A dry run that cannot ask takes it for Kueue's.
Task<> put_into_queue(OperatorJob& job, SubmitOptions options, kube::Client* client) {
  check_queue_name(options.queue);
  Queue queue{Queue::System::either, options.queue};
  if (client != nullptr)
    queue = (co_await ask_unless_dry(options.dry_run, kube::find_queue(*client, queue))).value_or(queue);
  const JsonObject named = json_object({{"queue", queue.name}});
  if (queue.system != Queue::System::volcano) {
    merge_overlay(job.object["metadata"], JsonObject{{"labels", json_object({{kueue_queue, queue.name}})}});
  } else if (job.kind->training) {
    merge_overlay(job.object["spec"], JsonObject{{"runPolicy", JsonObject{{"schedulingPolicy", named}}}});
  } else if (job.kind->name == "SparkApplication") {
    merge_overlay(job.object["spec"], JsonObject{{"batchScheduler", "volcano"}, {"batchSchedulerOptions", named}});
  } else {
    throw InputError(fmt::format("a {} has no field for one of Volcano's queues; use --via session", job.kind->name));
  }
}

void apply_flags(Plan& plan, const SubmitOptions& options) {
  check_queue_name(options.queue);
  if (!options.queue.empty()) plan.queue = options.queue;
  if (options.stall && *options.stall < std::chrono::seconds(1)) throw InputError("--stall must be at least 1s");
  if (options.stall) plan.stall = options.stall;
  for (RoleSpec& role : plan.roles) {
    if (role.finish_within > Duration()) role.finish_within = options.finish_within.value_or(role.finish_within);
  }
  plan.reruns_in_place = plan.reruns_in_place || options.in_place || options.keeps_replicas;
  if (!options.in_place) return;
  for (RoleSpec& role : plan.roles) role.restart = made_in_place(role.restart);
  for (TaskSpec& task : plan.tasks) task.restart = made_in_place(task.restart);
}

/// The first flag that was given and that no operator can honour, if there is any.
const char* flag_for_sessions(const SubmitOptions& options) {
  if (options.in_place) return "--in-place";
  if (options.stall) return "--stall";
  return options.finish_within ? "--finish-within" : nullptr;
}

/// A session is made of pods and Services, and has already read what it needs of any custom resource.
std::vector<std::string> for_a_session(const std::vector<JsonObject>& objects) {
  std::vector<std::string> texts;
  for (const JsonObject& object : objects) {
    if (object.at("apiVersion") == "v1") texts.push_back(to_json_text(object));
  }
  return texts;
}

/// Settles the way for a job of that kind, and notes why if the user has left that open.
Task<bool> goes_to_operator(Submission& submission, const Kind& kind, SubmitOptions options) {
  if (options.session.local && options.via == Via::its_operator) throw InputError("there is no operator with --local");
  if (options.session.local || options.via == Via::session) co_return false;
  if (const char* flag = flag_for_sessions(options)) {
    if (options.via == Via::its_operator)
      throw InputError(fmt::format("no operator can honour {}; use --via session", flag));
    submission.notes.push_back(
        fmt::format("no operator can honour {}, so {} runs as a session", flag, submission.name));
    co_return false;
  }
  if (options.via == Via::its_operator && options.dry_run) co_return true;
  const std::string named = fmt::format("{} ({})", kind.name, kind.group_version);
  std::optional<bool> serves;
  if (kube::Client* client = submission.destination.client.get())
    serves = co_await ask_unless_dry(options.dry_run, client->serves(kind.in("")));
  if (options.via == Via::its_operator) {
    if (serves != true)
      throw Error("the cluster does not serve " + named + "; install its operator, or use --via session");
  } else if (serves == true) {
    submission.notes.push_back(fmt::format("the cluster serves {}, so {} goes through its {}", named, submission.name,
                                           kind.selector.empty() ? "operator" : "own controller"));
  } else {
    submission.notes.push_back(fmt::format("{} {}, so {} runs as a session",
                                           serves ? "the cluster does not serve" : "no cluster can be asked about",
                                           named, submission.name));
  }
  co_return serves == true;
}

/// With a script, the manifest is the script's.
Task<Submission> prepare_job(JobManifest manifest, std::optional<Script> script, SubmitOptions options,
                             Destination destination) {
  if (!options.session.local && !options.stand_ins.empty()) throw InputError("--stand-in needs --local");
  const std::string place = options.session.namespace_name = destination.namespace_name;
  Submission submission{manifest.name, manifest.kind->type, std::move(destination)};
  RecordSettings record{to_yaml(without_secrets(object_for(manifest.document, manifest.name, place))),
                        options.record_ttl.value_or(usual_record_ttl)};
  Companions beside = companions_of(manifest.document, manifest.file, options, place);
  submission.notes = warnings_on_renaming(manifest, beside);
  if (co_await goes_to_operator(submission, *manifest.kind, options)) {
    OperatorJob job{
        .kind = manifest.kind,
        .object = object_for((script ? script_for_operator(*script) : manifest).document, manifest.name, place),
        .update = options.update,
        .record = std::move(record)};
    if (const Labels& marks = job.kind->marks; !marks.empty())
      merge_overlay(job.object["metadata"], JsonObject{{"labels", json_object(marks)}});
    submission.beside = std::move(beside);
    gather_likeness(Json(job.object), job.record.likeness);
    if (!options.queue.empty()) co_await put_into_queue(job, options, submission.destination.client.get());
    if (script) job.dependents.push_back(co_await code_map(*script));
    submission.what = std::move(job);
    co_return submission;
  }
  const JobPlace where{options.session.local, namespace_or_default(submission.destination), options.stand_ins,
                       beside.all(), co_await find_referent(manifest, options, submission.destination.client.get())};
  JobPlan made = script ? plan_script(*script, where) : plan_job(manifest, where);
  submission.notes.insert(submission.notes.end(), made.notes.begin(), made.notes.end());
  apply_flags(made.plan, options);
  if (!options.queue.empty()) made.plan.suspended = false;
  for (RoleSpec& role : made.plan.roles) {
    if (options.keeps_replicas) role.restart = made_in_place(role.restart);
  }
  const auto restarts = [](const RoleSpec& role) {
    return role.restart.when != Restart::When::never || role.on_failure != RoleSpec::Sequel::fail;
  };
  if (options.in_place && std::none_of(made.plan.roles.begin(), made.plan.roles.end(), restarts)) {
    submission.notes.push_back(fmt::format("--in-place changes nothing, since this job never restarts; {}",
                                           script ? "add --restarts" : "give it a restartPolicy"));
  }
  if (made.timeout) options.session.timeout = *made.timeout;
  if (made.time_to_live && !options.record_ttl) record.lifetime = *made.time_to_live;
  options.session.take_over = options.session.take_over || options.update;
  beside.owned.insert(beside.owned.end(), made.objects.begin(), made.objects.end());
  if (!options.session.local) {
    options.session.objects = for_a_session(beside.owned);
    options.session.lasting_objects = for_a_session(beside.lasting);
  }
  submission.what = Order{std::move(made.plan), options.session, std::move(record)};
  co_return submission;
}

Task<Submission> prepare_notebook(Node document, std::string file, SubmitOptions options, ChooseDestination choose) {
  if (options.session.local) throw InputError("a notebook needs a cluster; on this machine, run `jupyter lab`");
  if (flag_for_sessions(options) != nullptr || !options.queue.empty())
    throw InputError("--in-place, --stall, --finish-within and --queue are not for notebooks");
  if (options.update)
    throw InputError("a notebook cannot be updated; delete it and create it again, and its workspace stays");
  const Destination destination = co_await choose(namespace_in(document));
  kube::Client* client = destination.client.get();
  Notebook notebook =
      read_notebook(document, file, options.name, co_await environment_for(client, environment_named_in(document)));
  notebook.namespace_name = namespace_or_default(destination);
  if (!options.owner.empty()) notebook.labels.emplace(notebook_owner_label, options.owner);

  NotebookPlace place;
  if (client != nullptr)
    place = (co_await ask_unless_dry(options.dry_run, look_for_notebooks(*client))).value_or(place);
  if (!options.dry_run && options.via == Via::its_operator && !place.has_operator)
    throw Error("the cluster does not serve Notebook (kubeflow.org/v1); leave out --via");
  if (!options.dry_run && options.notebook.route == "traefik" && place.traefik_group.empty())
    throw Error("the cluster does not serve Traefik's IngressRoute; use --route ingress");
  if (options.via != Via::automatic) place.has_operator = options.via == Via::its_operator;
  NotebookObjects objects = notebook_objects(notebook, options.notebook, place, random_token(48));
  co_return Submission{notebook.name,
                       notebook_type,
                       destination,
                       std::move(objects),
                       notebook.labels[notebook_owner_label],
                       {},
                       {.lasting = companions_of(document, file, options, destination.namespace_name).all()}};
}

}  // namespace

bool is_session_file(const Node& document) {
  return document["kind"].is_null() && document["apiVersion"].is_null() && !is_submarine_spec(document);
}

Order order_for(const Node& document, const std::string& file, const SubmitOptions& options) {
  Order order{read_plan(document, file, options.name), options.session};
  apply_flags(order.plan, options);
  order.record = {to_yaml(without_secrets(to_json(document))), options.record_ttl.value_or(usual_record_ttl)};
  order.options.take_over = order.options.take_over || options.update;
  return order;
}

Task<Submission> prepare(Node document, std::string file, SubmitOptions options, ChooseDestination choose) {
  if (is_notebook(document)) co_return co_await prepare_notebook(std::move(document), file, options, choose);
  if (is_session_file(document)) {
    const Order order = order_for(document, file, options);
    co_return Submission{order.plan.name, order.plan.type, co_await choose(""), order};
  }
  // A manifest is read before the cluster is looked for, so that a mistake in it is told first.
  std::optional<JobManifest> manifest;
  if (!is_submarine_spec(document)) manifest = read_manifest(document, file, options.name);
  const Destination destination = co_await choose(namespace_in(document));
  if (!manifest) {
    const std::optional<StoredEnvironment> stored =
        co_await environment_for(destination.client.get(), environment_named_in(document));
    manifest = from_experiment(document, file, {options.name, options.session.local, options.git_image, stored});
  }
  co_return co_await prepare_job(std::move(*manifest), std::nullopt, options, destination);
}

Task<std::vector<Submission>> prepare_all(JobFile sorted, std::string file, SubmitOptions options,
                                          ChooseDestination choose) {
  constexpr std::size_t most_refused_jobs = 20;
  options.whole_file = std::make_shared<const JobFile>(std::move(sorted));
  std::vector<Submission> submissions;
  std::vector<std::string> mistakes;
  for (const Node& document : options.whole_file->jobs) {
    try {
      submissions.push_back(co_await prepare(document, file, options, choose));
    } catch (const InputError& error) {
      if (std::count(mistakes.begin(), mistakes.end(), error.what()) == 0) mistakes.emplace_back(error.what());
      if (mistakes.size() == most_refused_jobs) break;
    }
  }
  if (!mistakes.empty()) throw InputError(join(mistakes, "\n"));
  for (std::string& note : notes_on(*options.whole_file, options.session.local))
    submissions.front().notes.push_back(std::move(note));
  co_return submissions;
}

Task<Submission> prepare(Script script, SubmitOptions options, ChooseDestination choose) {
  JobManifest manifest = script_manifest(script);
  const Destination destination = co_await choose("");
  co_return co_await prepare_job(std::move(manifest), std::move(script), options, destination);
}

std::string describe_objects(const Submission& submission) {
  std::vector<std::string> documents;
  const auto add = [&](const std::vector<JsonObject>& objects) {
    for (const JsonObject& object : objects) {
      if (!object.empty()) documents.push_back(to_yaml(object));
    }
  };
  add(submission.beside.all());
  if (const auto* job = std::get_if<OperatorJob>(&submission.what)) {
    add({job->object});
    add(job->dependents);
  } else if (const auto* notebook = std::get_if<NotebookObjects>(&submission.what)) {
    add({notebook->claim, notebook->root});
    add(notebook->dependents);
  }
  return join(documents, "---\n");
}

Task<std::unique_ptr<ClusterJob>> submit(Submission submission, DetachOptions detaching, kube::Notice notice) {
  kube::Client& client = *submission.destination.client;
  if (auto* order = std::get_if<Order>(&submission.what)) {
    co_await detach(client, std::move(*order), std::move(detaching), notice);
    co_return nullptr;
  }
  refuse_if_results_wait(
      read_anchor(co_await client.look(anchors(true, client.namespace_name()).path(submission.name))));
  std::unique_ptr<ClusterJob> made;
  Json root;
  const auto create = [&]() -> Task<> {
    if (auto* notebook = std::get_if<NotebookObjects>(&submission.what)) {
      made = co_await create_notebook(client, std::move(*notebook), notice);
      co_return;
    }
    const OperatorJob& job = std::get<OperatorJob>(submission.what);
    const kube::Collection collection = job.kind->in(client.namespace_name());
    root = co_await (job.update ? update_object(client, collection, job.object)
                                : create_together(client, collection, job.object, job.dependents));
    made = standing_job(client, *job.kind, root);
  };
  // They come first, since a pod that has not found them is tried again only after a while.
  std::vector<Json> created = co_await create_before(client, submission.beside.all(), create(), notice);
  std::erase_if(created, [&](const Json& object) {
    const std::vector<JsonObject>& owned = submission.beside.owned;
    return std::none_of(owned.begin(), owned.end(),
                        [&](const JsonObject& each) { return each.at("kind") == object.at("kind"); });
  });
  if (!created.empty())
    co_await stoppable(hand_to_owner(client, std::move(created), root, notice), sleep_for(std::chrono::seconds(3)));
  co_return made;
}

}  // namespace muster
