#include "kinds/registry.hpp"
#include "server/routes/routes.hpp"

namespace muster::server {

Node Call::document() const { return parse_document(request.body, request_body); }

Task<std::shared_ptr<const JobStatus>> Call::job(bool fresh) {
  const JobName name{steps.at(0), steps.at(1), job_type(query["type"]), query["run"]};
  const std::shared_ptr<const JobStatus> status = co_await access.get(name, fresh ? now() : access.lately());
  // A notebook's name may have gone to another owner since.
  co_return fresh || status->type != notebook_type ? status : co_await access.get(name);
}

Task<Json> Call::shared(std::string what, JobStatus job, Duration age, std::function<Task<Json>()> read) {
  co_return *co_await access.cluster().shared->details.get(key_of(what, job), now() - age, std::move(read));
}

Task<> Call::stream(Task<> produce) {
  co_await reply.begin("application/x-ndjson");
  JsonObject last{{"type", "end"}};
  try {
    co_await race(std::move(produce), reply.abandoned());
  } catch (const Error& error) {
    last = {{"type", "error"}, {"error", error.what()}};
  }
  co_await reply.write(valid_utf8(to_json_text(last)) + "\n");
}

std::int64_t tail_in(const Labels& query, std::int64_t fallback) {
  const std::int64_t tail = query.contains("tail") ? parse_integer(query.at("tail")).value_or(-1) : fallback;
  if (tail < 0) throw InputError("`tail` is a number of lines");
  return tail;
}

}  // namespace muster::server
