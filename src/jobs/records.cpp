#include "jobs/records.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/anchor.hpp"
#include "jobs/status.hpp"
#include "logs/lines.hpp"
#include "recipes/jobs/submarine.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

// A ConfigMap holds 1 MiB.
constexpr std::size_t most_log_bytes = 500'000;
constexpr std::size_t most_spec_bytes = 250'000;
constexpr std::size_t most_members = 200;
constexpr std::size_t longest_reason = 2000;

kube::Collection holders(const std::string& namespace_name) { return anchors(true, namespace_name); }
kube::Collection contents(const std::string& namespace_name) { return anchors(false, namespace_name); }

std::string saved_log_of(const std::vector<LogLines>& lines) {
  std::vector<std::string> frames;
  std::size_t size = 0;
  // Each source gets its share, so that a talkative one cannot crowd out the one that failed.
  std::map<std::string_view, std::size_t> used;
  for (const LogLines& line : lines) used[line.source] = 0;
  for (auto line = lines.rbegin(); line != lines.rend() && size < most_log_bytes; ++line) {
    if (used[line->source] > most_log_bytes / used.size() / 2) continue;
    const std::string text = valid_utf8(line->text);
    append_frame(frames.emplace_back(), {line->source, line->stream, line->time, text});
    size += frames.back().size();
    used[line->source] += frames.back().size();
  }
  std::reverse(frames.begin(), frames.end());
  return std::string(saved_log_header) + join(frames, "");
}

/// What `list` needs, so that it does not have to read every log.
JsonObject summary_of(JsonObject status) {
  for (const char* key : {"members", "events", "endpoints", "outcome"}) status.erase(key);
  status["reason"] = Field(status["reason"]).text().substr(0, longest_reason);
  return status;
}

JsonObject status_in(Field holder, std::string_view text) {
  const Field metadata = holder["metadata"];
  const std::string version = metadata["annotations"][annotation::version].text();
  const Json parsed = parse_json(text).value_or(nullptr);
  JsonObject status{
      {"phase", "Unknown"}, {"started", metadata["creationTimestamp"].text()}, {"problem", "its record is damaged"}};
  if (parse_integer(version) > cluster_record_version) {
    status["problem"] = fmt::format("its record has version {}, which needs a newer muster", version);
  } else if (parsed.is_object()) {
    status = parsed.get_object();
  }
  status["name"] = metadata["labels"][record_label].text();
  status["namespace"] = metadata["namespace"].text();
  status["gpus_allocated"] = 0;
  status["record"] = json_object({{"object", holders(metadata["namespace"].text()).path(metadata["name"].text())},
                                  {"uid", metadata["uid"].text()}});
  return status;
}

JsonObject summary_in(Field holder) {
  return status_in(holder, holder["metadata"]["annotations"][annotation::status].text());
}

Task<JsonArray> read_holders(kube::Client& client, std::string namespace_name, std::string selector,
                             kube::Notice notice = {}) {
  JsonArray found;
  try {
    for (Json& holder : (co_await client.list(holders(namespace_name), {{"labelSelector", selector}})).items) {
      if (!Field(holder)["metadata"]["deletionTimestamp"].exists()) found.push_back(std::move(holder));
    }
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
    if (notice) notice(fmt::format("the records of finished jobs are left out: {}", error.what()));
  }
  const auto started = [](const Json& holder) { return parse_time(Field(summary_in(holder)["started"]).text()); };
  std::sort(found.begin(), found.end(), [&](const Json& a, const Json& b) { return started(a) > started(b); });
  co_return found;
}

class RecordedJob : public ClusterJob {
 public:
  RecordedJob(kube::Client& client, Json holder)
      : client_(client), holder_(std::move(holder)), name_(Field(holder_)["metadata"]["name"].text()) {}

  [[nodiscard]] std::string type() const override { return Field(summary_in(holder_)["type"]).text(); }

  Task<JsonObject> status() override {
    const Json content = co_await read();
    if (content.is_null()) co_return summary_in(holder_);
    JsonObject status = status_in(holder_, Field(content)["data"]["status"].text());
    status["spec"] = Field(content)["data"]["spec"].text();
    co_return status;
  }

  Task<std::vector<JobPod>> pods() override { co_return std::vector<JobPod>(); }

  Task<> logs(LogQuery query, LogHandler handle) override {
    const Json summary = summary_in(holder_);
    if (Field(summary)["problem"].exists()) throw Error(Field(summary)["problem"].text());
    const std::string log = Field(co_await read())["data"]["log"].text();
    if (!log.starts_with(saved_log_header)) throw Error("the job's record has no log that this muster can read");
    Tails tails(query.tail.value_or(static_cast<std::int64_t>(log.size())));
    std::string_view rest = std::string_view(log).substr(saved_log_header.size());
    while (std::optional<LogLines> lines = take_frame(rest)) {
      std::string storage;
      lines->text = query.filter.apply(*lines, storage);
      if (lines->time >= query.since) tails.add(*lines);
    }
    for (const LogLines& line : tails.lines()) co_await handle(line);
  }

  Task<> remove() override {
    const std::string uid = Field(holder_)["metadata"]["uid"].text();
    co_await client_.remove(holders(client_.namespace_name()).path(name_), {.uid = uid, .foreground = true});
    co_await await_removal(client_, holders(client_.namespace_name()), name_, uid);
  }

 private:
  Task<Json> read() {
    co_return (co_await client_.find(contents(client_.namespace_name()).path(name_))).value_or(nullptr);
  }

  kube::Client& client_;
  Json holder_;
  std::string name_;
};

}  // namespace

std::string spec_for_record(const Node& document) { return to_yaml(without_secrets(to_json(document))); }

std::vector<std::string> Recorder::last_lines_of(const std::string& source) const {
  LastLines last;
  for (const LogLines& line : tails_.lines()) {
    if (line.source == source) last.add(line.text);
  }
  return last.get();
}

Task<> Recorder::create(kube::Client& client, JsonObject status) {
  const std::string& namespace_name = client.namespace_name();
  const std::string job = Field(status["name"]).text();
  const JsonArray older = co_await read_holders(client, namespace_name, fmt::format("{}={}", record_label, job));
  if (JsonArray* members = status["members"].if_array()) members->resize(std::min(members->size(), most_members));

  const std::string name = fmt::format("{}-record-{}", job.substr(0, 45), random_token(6));
  JsonObject metadata{
      {"name", name},
      {"labels", json_object({{record_label, job}})},
      {"annotations", json_object({{annotation::version, std::to_string(cluster_record_version)},
                                   {annotation::status, valid_utf8(to_json_text(summary_of(status)))}})}};
  const Json holder = co_await client.create(
      holders(namespace_name),
      {{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"metadata", metadata}, {"spec", podless_job_spec(lifetime_)}});
  metadata["annotations"].as_object().erase(annotation::status);
  metadata["ownerReferences"].emplace_array().push_back(kube::owner_reference(holder));
  const Labels data{{"spec", valid_utf8(spec_.substr(0, most_spec_bytes))},
                    {"status", valid_utf8(to_json_text(status))},
                    {"log", saved_log_of(tails_.lines())}};
  co_await client.create(
      contents(namespace_name),
      {{"apiVersion", "v1"}, {"kind", "ConfigMap"}, {"metadata", metadata}, {"data", json_object(data)}});

  for (const Field each : older) {
    if (summary_in(each)["type"] == status["type"])
      co_await client.remove(holders(namespace_name).path(each["metadata"]["name"].text()),
                             {.uid = each["metadata"]["uid"].text()});
  }
}

Task<> Recorder::write(kube::Client& client, JsonObject status) {
  if (lifetime_ == 0s) co_return;
  try {
    if (!co_await with_timeout(15s, create(client, std::move(status)))) throw Error("no reply in 15s");
  } catch (const Error& error) {
    notice_(fmt::format("the job's record could not be kept whole in the cluster: {}", error.what()));
  }
}

Task<> RecordingDriver::conclude(Coordinator& coordinator) {
  JsonObject status = coordinator.status();
  complete_status(status, std::chrono::system_clock::now());
  if (const Labels& notes = coordinator.plan().annotations; notes.contains(submarine_spec_annotation))
    status["submarine_spec"] = notes.at(submarine_spec_annotation);
  if (status["reason"] != deleted_reason) co_await recorder_.write(client_, std::move(status));
}

Task<JsonArray> list_records(kube::Client& client, std::string namespace_name, kube::Notice notice) {
  JsonArray statuses;
  for (const Json& holder : co_await read_holders(client, std::move(namespace_name), record_label, std::move(notice)))
    statuses.emplace_back(summary_in(holder));
  co_return statuses;
}

Task<ClusterJobs> find_records(kube::Client& client, std::string name) {
  ClusterJobs found;
  for (Json& holder :
       co_await read_holders(client, client.namespace_name(), fmt::format("{}={}", record_label, name))) {
    found.push_back(std::make_unique<RecordedJob>(client, std::move(holder)));
  }
  co_return found;
}

}  // namespace muster
