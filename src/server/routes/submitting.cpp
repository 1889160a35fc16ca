// Writing a job's file, checking it, and submitting it.

#include <fmt/core.h>

#include "jobs/inspect/forecast.hpp"
#include "plan/command_line.hpp"
#include "server/assets.hpp"
#include "server/routes/routes.hpp"

namespace muster::server {
namespace {

Task<Submission> prepare_body(Call& call) {
  SubmitOptions options = call.access.cluster().submitting;
  options.name = call.query["name"];
  const std::map<std::string, Via> ways{
      {"", Via::automatic}, {"auto", Via::automatic}, {"operator", Via::its_operator}, {"session", Via::session}};
  if (!ways.contains(call.query["via"])) throw InputError("`via` is auto, operator or session");
  options.via = ways.at(call.query["via"]);
  if (!call.query["storage"].empty()) options.notebook.storage = call.query["storage"];
  std::vector<Node> documents = parse_documents(call.request.body, request_body);
  if (documents.empty()) documents.push_back(call.document());
  co_return co_await call.access.prepare(std::move(documents), call.query["namespace"], std::move(options));
}

DetachOptions keeping_of(Call& call, const Submission& submission) {
  DetachOptions options{.coordinator = call.access.cluster().coordinator, .store = call.query["store"]};
  if (const std::string& time = call.query["keep_results"]; !time.empty()) {
    options.keep_results = parse_duration(time);
    if (!options.keep_results) throw InputError("`keep_results` is a duration, such as 24h");
  }
  if ((options.keep_results || !options.store.empty()) && !std::holds_alternative<Order>(submission.what))
    throw InputError("only a session can keep its whole log and its results, but this would run through an operator");
  return options;
}

Task<Json> submit_job(Call& call) {
  Submission submission = co_await prepare_body(call);
  DetachOptions keeping = keeping_of(call, submission);
  co_return to_json(*co_await call.access.submit(std::move(submission), std::move(keeping)));
}

/// An `InputError` has a line for each mistake, which begins with `FILE:LINE: ` where the mistake has a place.
JsonArray mistakes_in(const InputError& error) {
  const std::string file = fmt::format("{}:", request_body);
  JsonArray mistakes;
  for (const std::string& told : split(error.what(), '\n')) {
    std::string_view rest = told;
    JsonObject mistake;
    if (rest.starts_with(file)) {
      rest.remove_prefix(file.size());
      const std::size_t end = std::min(rest.find_first_not_of("0123456789"), rest.size());
      if (const std::optional<std::int64_t> line = parse_integer(rest.substr(0, end))) mistake["line"] = *line;
      rest.remove_prefix(std::min(rest.find(' '), rest.size()));
    }
    mistake["message"] = trim(rest);
    mistakes.emplace_back(std::move(mistake));
  }
  return mistakes;
}

void refuse_hidden_values(const std::string& text) {
  std::vector<std::string> mistakes;
  int number = 0;
  for (const std::string& line : split(text, '\n')) {
    ++number;
    if (contains(line, hidden_value)) {
      mistakes.push_back(fmt::format("{}:{}: {} stands in place of a secret that muster does not keep; fill that in",
                                     request_body, number, hidden_value));
    }
  }
  if (!mistakes.empty()) throw InputError(join(mistakes, "\n"));
}

Task<Json> check(Call& call) {
  JsonObject answer{{"mistakes", JsonArray()}, {"warnings", JsonArray()}, {"notes", JsonArray()}};
  try {
    refuse_hidden_values(call.request.body);
    const Submission submission = co_await prepare_body(call);
    answer["notes"] = json_array(submission.notes);
    for (const Finding& finding :
         co_await forecast(*submission.destination.client, submission, keeping_of(call, submission))) {
      if (finding.level == Finding::Level::problem)
        append(answer, "warnings", Json(finding.subject + ": " + finding.text));
    }
  } catch (const InputError& error) {
    answer["mistakes"] = mistakes_in(error);
  }
  co_return answer;
}

Task<Json> write_manifest(Call& call) {
  const Node document = call.document();
  const std::string file = request_body;
  Labels origins;
  const Cursor form(document, file, origins);
  form.allow({"name", "framework", "image", "workers", "procs", "restarts", "cpu", "memory", "gpus", "env", "command",
              "script"});
  const auto number = [&](const char* key, int fallback) {
    constexpr int most = 10000;
    const int given = form[key] ? form[key].integer() : fallback;
    if (given < fallback || given > most)
      form[key].fail(fmt::format("expected a number from {} to {}", fallback, most));
    return given;
  };
  const std::vector<std::string> frameworks{"pytorch", "tensorflow", "jax", "mpi"};
  Script script{.name = form.require("name").text(),
                .options = {.framework = frameworks.at(form["framework"] ? form["framework"].choice(frameworks) : 0),
                            .workers = number("workers", 1),
                            .processes = number("procs", 1),
                            .restarts = number("restarts", 0),
                            .image = form.require("image").text(),
                            .cpu = form["cpu"].text_or(""),
                            .memory = form["memory"].text_or(""),
                            .gpus = form["gpus"].text_or(""),
                            .env = form["env"].texts()}};
  const std::string text = form["script"].text_or("");
  // Beside a script, the command has only its arguments.
  if (const std::string command = form["command"].text_or(""); !command.empty())
    script.arguments = text.empty() ? std::vector<std::string>{"sh", "-c", command} : split_command(command);
  co_return json_object({{"manifest", to_yaml(to_object(self_contained_manifest(script, text).document))}});
}

Task<Json> examples(Call&) {
  JsonArray all;
  for (const auto& [name, content] : example_files())
    all.emplace_back(json_object({{"kind", name.substr(0, name.find('.'))}, {"text", std::string(content)}}));
  co_return all;
}

}  // namespace

Routes submitting_routes() {
  return {{"POST", "/v1/jobs", submit_job},
          {"POST", "/v1/checks", check},
          {"POST", "/v1/manifests", write_manifest},
          {"GET", "/v1/examples", examples}};
}

}  // namespace muster::server
