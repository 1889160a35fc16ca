#include "jobs/cluster/records.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/anchor_object.hpp"
#include "jobs/cluster/recorded_log.hpp"
#include "kinds/sources/submarine.hpp"
#include "kube/watch.hpp"
#include "runtime/worker.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// A ConfigMap holds a little more than this.
constexpr std::size_t largest_content = 1'040'000;
constexpr std::size_t most_spec_bytes = 250'000;
constexpr std::size_t most_members = 200;
constexpr std::size_t longest_reason = 2000;
/// Records count against a namespace's quotas, and the machine that has run them keeps them all.
constexpr int earlier_runs_kept = 2;

kube::Collection holders(const std::string& namespace_name) { return anchors(true, namespace_name); }
kube::Collection contents(const std::string& namespace_name) { return anchors(false, namespace_name); }

/// What `list` needs, so that it does not have to read every log.
JobStatus without_details(JobStatus status) {
  status.members.reset();
  status.events.reset();
  status.endpoints.reset();
  status.outcome.reset();
  status.reason = status.reason.substr(0, longest_reason);
  return status;
}

JobStatus status_in(const kube::Meta& holder, std::string_view text) {
  const std::string version = holder.annotation(annotation::version);
  const Json parsed = parse_json(text).value_or(nullptr);
  JobStatus status{.started = holder.created, .problem = "its record is damaged"};
  if (parse_integer(version) > cluster_record_version) {
    status.problem = fmt::format("its record has version {}, which needs a newer muster", version);
  } else if (parsed.is_object()) {
    status = job_status_from(parsed);
  }
  status.name = holder.label(record_label);
  status.namespace_name = holder.namespace_name;
  status.gpus_allocated = 0;
  status.record = {holders(holder.namespace_name).path(holder.name), holder.uid};
  return status;
}

/// A record's Job, with the status that it holds.
struct Holder {
  kube::Meta meta;
  JobStatus status;
  WallTime expires;
};

Task<std::vector<Holder>> read_holders(kube::Client& client, std::string namespace_name, std::string selector,
                                       kube::Notice notice = {}) {
  std::vector<Holder> found;
  try {
    for (const Json& object : (co_await client.list(holders(namespace_name), {{"labelSelector", selector}})).items) {
      const kube::Meta meta = kube::meta_of(object);
      const WallTime expires =
          meta.created.value_or(WallTime()) + (Field(object)["spec"]["activeDeadlineSeconds"].integer() * 1s);
      if (!meta.deleting) found.push_back({meta, status_in(meta, meta.annotation(annotation::status)), expires});
    }
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
    if (notice) notice(fmt::format("the records of finished jobs are left out: {}", error.what()));
  }
  std::sort(found.begin(), found.end(),
            [](const Holder& a, const Holder& b) { return a.status.started > b.status.started; });
  co_return found;
}

Task<std::vector<Holder>> holders_named(kube::Client& client, const std::string& job) {
  return read_holders(client, client.namespace_name(), fmt::format("{}={}", record_label, job));
}

class RecordedJob : public ClusterJob {
 public:
  RecordedJob(kube::Client& client, Holder holder) : client_(client), holder_(std::move(holder)) {}

  [[nodiscard]] std::string type() const override { return holder_.status.type; }

  Task<JobStatus> status() override {
    const Json content = co_await read();
    Labels data = Field(content)["data"].text_map();
    if (data.empty()) co_return holder_.status;
    JobStatus status = status_in(holder_.meta, data["status"]);
    status.spec = data["spec"];
    co_return status;
  }

  Task<std::vector<JobPod>> pods() override { co_return std::vector<JobPod>(); }

  Task<> logs(LogQuery query, LogHandler handle) override {
    if (holder_.status.problem) throw Error(*holder_.status.problem);
    const Json content = co_await read();
    RecordedLog log{.last_lines = Field(content)["data"]["log"].text()};
    if (const Field packed = Field(content)["binaryData"]["lines"]; packed.exists())
      log.packed = base64_decode(packed.text());
    co_await replay(std::move(log), std::move(query), std::move(handle));
  }

  Task<> remove() override {
    const kube::Meta& meta = holder_.meta;
    co_await client_.remove(holders(meta.namespace_name).path(meta.name), {.uid = meta.uid, .foreground = true});
    co_await kube::await_removal(client_, holders(meta.namespace_name), meta.name, meta.uid);
  }

 private:
  /// It gives nothing for a record whose writer was killed between its two objects.
  Task<Json> read() {
    co_return (co_await client_.find(contents(client_.namespace_name()).path(holder_.meta.name))).value_or(nullptr);
  }

  kube::Client& client_;
  Holder holder_;
};

/// The first release knows only the key `log`, and must not take the record for one of a job that printed nothing.
std::string note_for_older_readers() {
  std::string log(saved_log_header);
  append_frame(log, {"muster", Stream::merged, {}, gap_marker("only a newer muster can read this record's lines")});
  return log;
}

Task<> create_record(kube::Client& client, RecordSettings settings, JobStatus status, LogRecorder lines,
                     kube::Notice notice) {
  Admission admission(client, std::move(notice));
  admission.tells_concessions = false;  // They are about pods, and a record has none.
  const std::string& namespace_name = client.namespace_name();
  const std::vector<Holder> older = co_await holders_named(client, status.name);
  if (status.members) status.members->resize(std::min(status.members->size(), most_members));

  Labels labels = settings.likeness.labels;
  labels[record_label] = status.name;
  const Labels version{{annotation::version, std::to_string(cluster_record_version)}};
  Labels notes = version;
  notes[annotation::status] = valid_utf8(to_json_text(to_json(without_details(status))));
  JsonObject metadata{{"name", fmt::format("{}-record-{}", status.name.substr(0, 45), random_token(6))},
                      {"labels", json_object(labels)},
                      {"annotations", json_object(notes)}};
  const Json holder = co_await admission.create_timer(
      holders(namespace_name), {{"apiVersion", "batch/v1"},
                                {"kind", "Job"},
                                {"metadata", metadata},
                                {"spec", podless_job_spec(settings.lifetime, settings.likeness)}});
  metadata["annotations"] = json_object(version);
  metadata["ownerReferences"] = only(kube::owner_reference(holder));
  const Labels data{{"spec", valid_utf8(settings.spec.substr(0, most_spec_bytes))},
                    {"status", valid_utf8(to_json_text(to_json(status)))},
                    {"log", note_for_older_readers()}};
  std::size_t room = largest_content;
  for (const auto& [key, text] : data) room -= std::min(room, text.size());
  const std::string packed = co_await run_blocking(
      [lines = std::make_shared<LogRecorder>(std::move(lines)), room,
       failed = status.outcome ? status.outcome->source : ""] { return lines->pack(room, failed); });
  co_await admission.create(contents(namespace_name),
                            {{"apiVersion", "v1"},
                             {"kind", "ConfigMap"},
                             {"metadata", metadata},
                             {"data", json_object(data)},
                             {"binaryData", json_object({{"lines", base64_encode(packed)}})}});

  int kept = 0;
  for (const Holder& each : older) {
    if (each.status.type != status.type) continue;
    // A detached coordinator writes its record again when its results have been fetched.
    const bool is_same_run = !status.object.uid.empty() && each.status.object.uid == status.object.uid;
    // One that outlived the new record would then pass for the latest run.
    const bool outlives = each.expires > kube::meta_of(holder).created.value_or(WallTime()) + settings.lifetime + 1s;
    if (is_same_run || outlives || ++kept > earlier_runs_kept)
      co_await client.remove(holders(namespace_name).path(each.meta.name), {.uid = each.meta.uid});
  }
}

}  // namespace

Task<> write_record(kube::Client& client, RecordSettings settings, JobStatus status, LogRecorder lines,
                    kube::Notice notice) {
  if (settings.lifetime == 0s) co_return;
  try {
    if (!co_await with_timeout(30s,
                               create_record(client, std::move(settings), std::move(status), std::move(lines), notice)))
      throw Error("no reply in 30s");
  } catch (const Error& error) {
    notice(fmt::format("the job's record could not be kept whole in the cluster: {}", error.what()));
  }
}

Task<> RecordingDriver::before_release(Coordinator& coordinator) {
  JobStatus status = coordinator.status();
  if (code_named(status.code) == Code::deleted) co_return;
  status.object.uid = anchor_uid_;
  settings_.likeness = likeness_of(coordinator.plan());
  if (const Labels& notes = coordinator.plan().annotations; notes.contains(submarine_spec_annotation))
    status.submarine_spec = notes.at(submarine_spec_annotation);
  co_await write_record(client_, settings_, std::move(status), lines_, notice_);
}

Task<bool> RecordingDriver::is_recorded_without_log(Coordinator& coordinator) {
  if (has_earlier_lines_ || anchor_uid_.empty()) co_return false;
  try {
    const auto found = co_await with_timeout(5s, find_records(client_, coordinator.plan().name, anchor_uid_));
    co_return found && !found->empty();
  } catch (const Error&) {
    co_return false;  // Writing the record will tell of that.
  }
}

Task<std::optional<JsonObject>> RecordingDriver::route(Coordinator&, const http::Request& request) {
  if (request.method != "GET" || request.target != spec_route) co_return std::nullopt;
  co_return json_object({{"spec", valid_utf8(settings_.spec)}});
}

Task<std::vector<JobStatus>> list_records(kube::Client& client, std::string namespace_name, kube::Notice notice) {
  std::vector<JobStatus> statuses;
  for (Holder& holder : co_await read_holders(client, std::move(namespace_name), record_label, std::move(notice)))
    statuses.push_back(std::move(holder.status));
  co_return statuses;
}

Task<ClusterJobs> find_records(kube::Client& client, std::string name, std::string run) {
  ClusterJobs found;
  for (Holder& holder : co_await holders_named(client, name)) {
    if (run.empty() || holder.status.run() == run)
      found.push_back(std::make_unique<RecordedJob>(client, std::move(holder)));
  }
  co_return found;
}

}  // namespace muster
