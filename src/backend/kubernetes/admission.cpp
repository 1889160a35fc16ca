#include "backend/kubernetes/admission.hpp"

#include <fmt/core.h>

#include "backend/kubernetes/anchor_object.hpp"
#include "kube/watch.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// A quota's controller takes a moment to count what has been removed.
constexpr Duration recount_patience = 5s;

/// How many records would have to go for the refused object to fit. Each is a Job and a ConfigMap. A quota's refusal
/// ends as in `used: configmaps=5, limited: configmaps=4`.
std::int64_t records_in_the_way(const kube::ApiError& refusal) {
  const std::string said = refusal.what();
  const auto count_after = [&](const char* heading, const std::string& name) -> std::optional<std::int64_t> {
    const std::size_t at = said.find(name, said.find(heading));
    if (at == std::string::npos) return std::nullopt;
    const std::string rest = said.substr(at + name.size());
    return parse_integer(rest.substr(0, rest.find(',')));
  };
  for (const char* name : {"count/jobs.batch=", "configmaps="}) {
    const std::optional<std::int64_t> used = count_after("used: ", name);
    const std::optional<std::int64_t> limit = count_after("limited: ", name);
    if (used && limit && contains(said, "exceeded quota")) return *used + 1 - *limit;
  }
  return 0;
}

}  // namespace

Task<Json> Admission::persist(const JsonObject& object, std::function<Task<Json>(JsonObject)> send) {
  while (true) {
    const JsonObject tried = concessions.applied_to(object);
    try {
      co_return co_await send(tried);
    } catch (const kube::ApiError& refusal) {
      const std::string news = concessions.learn_from(refusal);
      if (concessions.applied_to(object) == tried) throw;
      if (!news.empty() && tells_concessions) notice_(news);
    }
  }
}

Task<Json> Admission::create(kube::Collection collection, const JsonObject& object) {
  for (;; co_await sleep_for(250ms)) {
    std::exception_ptr refusal;
    std::int64_t excess = 0;
    try {
      co_return co_await persist(object,
                                 [&](JsonObject tried) { return client_.create(collection, std::move(tried)); });
    } catch (const kube::ApiError& error) {
      excess = records_in_the_way(error);
      if (excess <= 0) throw;
      refusal = std::current_exception();
    }
    if (now() < recounted_at_) continue;
    if (!co_await remove_oldest_record(excess)) std::rethrow_exception(refusal);
    recounted_at_ = now() + recount_patience;
  }
}

Task<Json> Admission::rehearse(kube::Collection collection, JsonObject object) {
  co_return co_await persist(object, [&](JsonObject tried) { return client_.rehearse(collection, std::move(tried)); });
}

Task<Json> Admission::create_timer(kube::Collection collection, JsonObject job) {
  Json created = co_await create(collection, job);
  if (Field(created)["spec"]["suspend"].is_true()) {
    const kube::Meta meta = kube::meta_of(created);
    co_await client_.remove(collection.path(meta.name), {.uid = meta.uid});
    recounted_at_ = now() + recount_patience;
    JsonObject& spec = job["spec"].as_object();
    spec["ttlSecondsAfterFinished"] = Field(spec["activeDeadlineSeconds"]).integer();
    spec["completions"] = 0;
    spec.erase("activeDeadlineSeconds");
    created = co_await create(collection, job);
  }
  last_timer_ = kube::meta_of(created).uid;
  co_return created;
}

Task<bool> Admission::remove_oldest_record(std::int64_t excess) {
  const kube::Collection holders = anchors(true, client_.namespace_name());
  const Json records = co_await client_.look(http::with_query(holders.path(), {{"labelSelector", record_label}}));
  std::optional<kube::Meta> oldest;
  for (const Field record : Field(records)["items"].items()) {
    const AnchorObject holder = read_anchor(record);
    const std::optional<KeptResults> results = holder.summary().results;
    // Results on a claim are found through their record.
    const bool is_needed = results && results->state == KeptResults::State::stored;
    if (is_needed || holder.meta.uid == last_timer_ || holder.meta.deleting) continue;
    --excess;
    if (!oldest || holder.meta.created < oldest->created) oldest = holder.meta;
  }
  if (!oldest || excess > 0) co_return false;
  notice_(fmt::format("the namespace's quota of objects is full, so its oldest record, that of {}, is removed",
                      oldest->label(record_label)));
  co_await client_.remove(holders.path(oldest->name), {.uid = oldest->uid, .foreground = true});
  co_await kube::await_removal(client_, holders, oldest->name, oldest->uid);
  co_return true;
}

JsonObject pod_from_template(const std::string& name, Field pod_template) {
  const kube::Meta meta = kube::meta_of(pod_template);
  return {{"apiVersion", "v1"},
          {"kind", "Pod"},
          {"metadata",
           JsonObject{
               {"name", name}, {"labels", json_object(meta.labels)}, {"annotations", json_object(meta.annotations)}}},
          {"spec", pod_template["spec"].json()}};
}

}  // namespace muster
