// One libFuzzer target for each folder in seeds/, chosen by MUSTER_FUZZ. Bad input may throw `Error`, and nothing else.

#include <cstdlib>
#include <map>

#include "agent/protocol/handshake.hpp"
#include "agent/protocol/link.hpp"
#include "backend/kubernetes/agent_manifest.hpp"
#include "backend/kubernetes/anchor_object.hpp"
#include "http/reader.hpp"
#include "http/url.hpp"
#include "jobs/adoption/charter.hpp"
#include "jobs/cluster/log_recorder.hpp"
#include "jobs/detached/order.hpp"
#include "jobs/project/pyproject.hpp"
#include "kinds/common/expansion.hpp"
#include "kinds/common/job_file.hpp"
#include "kinds/common/job_plan.hpp"
#include "kinds/notebook/notebook.hpp"
#include "kinds/sources/submarine.hpp"
#include "kube/diagnosis.hpp"
#include "kube/exec.hpp"
#include "kube/log_cursor.hpp"
#include "kube/watch.hpp"
#include "logs/lines.hpp"
#include "plan/codec.hpp"
#include "plan/command_line.hpp"
#include "plan/quantity.hpp"
#include "plan/template.hpp"
#include "plan/validate.hpp"
#include "recipes/graphscope/settings.hpp"
#include "recipes/mars/cluster.hpp"
#include "recipes/mars/cupid.hpp"
#include "runtime/file.hpp"
#include "status/complaint.hpp"
#include "status/report.hpp"
#include "status/stacks.hpp"
#include "status/summary.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void session(const std::string& text) {
  const Plan plan = parse_plan(text, "f");
  validate(plan);
  require(encode_plan(decode_plan(encode_plan(plan))) == encode_plan(plan));
}

void job(const std::string& text) {
  const JobFile file = sort_documents(parse_documents(text, "f"), "f");
  if (file.jobs.empty()) return;
  const Node& document = file.jobs.front();
  to_yaml(without_secrets(to_object(document)));
  if (is_notebook(document)) {
    Notebook notebook = read_notebook(document, "f", "", std::nullopt);
    notebook.namespace_name = "n";
    notebook_objects(notebook, {}, {}, "token");
    return;
  }
  const JobManifest manifest =
      is_submarine_spec(document) ? from_experiment(document, "f", {}) : read_manifest(document, "f");
  for (const bool local : {false, true}) validate(plan_job(manifest, {local, "n"}).plan);
}

void mars_settings(const std::string& text) {
  const mars::Settings settings = text.starts_with("--")
                                      ? mars::read_settings({}, "f", mars::read_words(split(text, ' ')).keys)
                                      : mars::read_settings(parse_document(text, "f"), "f", {});
  std::ignore = mars::Cupid{settings}.controller("worker");
  validate(mars::plan_of(settings, false));
}

void graphscope_settings(const std::string& text) {
  if (text.starts_with("--")) graphscope::from_flags(graphscope::read_flags(split(text, ' ')), false);
  graphscope::from_config(text, "f", false);
}

void words(const std::string& text) {
  quantity_problem("memory", text);
  count_gpus({{"a/gpu", text}});
  if (const auto duration = parse_duration(text)) format_duration(*duration);
  if (const auto time = parse_time(text)) format_time(*time);
  base64_decode(text);
  require(base64_decode(base64_encode(text)) == text);
  require(http::percent_decode(http::percent_encode(text)) == text);
  http::percent_decode(text);
  http::parse_url(text, "http");
  require(!contains(printable(text), "\x1b"));
  std::string quoted = "\"";
  append_json_escaped(quoted, text);
  require(Field(parse_json(quoted + '"').value_or(nullptr)).text() == valid_utf8(text));
  const Json value = json_object({{valid_utf8(text), valid_utf8(text)}});
  require(to_json(parse_document(to_yaml(value), "f")) == value || text == "<<");
  std::ignore = Expansion{.variables = {{"A", "a"}}, .paths = {{"/data", "b"}}}.of(text);
}

void commands(const std::string& text) {
  if (contains(text, "{{")) parse_template(text);
  split_command(text);
  parse_resource_string(text);
}

void streams(const std::string& text) {
  read_complaint(split(text, '\n'));
  kube::LogCursor cursor;
  LineSplitter splitter(16);
  for (const std::string& connection : split(text, '|')) {
    cursor.begin();
    LastLines().add(splitter.feed(cursor.feed(connection)));
    std::ignore = cursor.complaint() + cursor.unfinished_line();
  }
  for (std::string_view rest = text; take_frame(rest);) continue;
}

/// Gives what was written to it as what is read from it, and then ends.
class Recording : public ByteStream {
 public:
  Task<std::string_view> read() override {
    co_await yield();
    co_return last_ = std::exchange(bytes, {});
  }
  Task<> write(std::string_view more) override {
    if (is_recording) bytes += more;
    co_return;
  }

  std::string bytes;
  bool is_recording = true;

 private:
  std::string last_;
};

template <class... Messages>
void decode_as_each(const std::string& body) {
  const auto attempt = [&](auto message) {
    try {
      agent::encode(agent::decode<decltype(message)>(body));
    } catch (const Error&) {
      return;
    }
  };
  (attempt(Messages{}), ...);
}

Task<> take_requests(agent::Link& link) {
  using namespace agent;
  co_await with_scope([&](Scope& scope) -> Task<> {
    while (std::shared_ptr<Channel> channel = co_await link.accept()) {
      scope.spawn([channel]() -> Task<> {
        while (true) {
          const Message message = co_await channel->receive();
          decode_as_each<Hello, Welcome, Program, Ending, Rank, Search, Findings, Listing, Put, Lacking, Source, Call,
                         Address, CallNews, Get, Inspect, Inspection, Usage, Offer, Offsets, Take, Holder, Resumption>(
              message.body);
          co_await channel->send(agent::Kind::done, message.body);
        }
      });
    }
  });
}

/// The first byte chooses the layer that gets the rest: the handshake, the wire, or the link, past the wire's checks.
Task<> agent_protocol_task(std::string text) {
  Recording stream;
  agent::Wire wire(stream);
  const int layer = text.empty() ? 0 : text[0] % 4;
  text.erase(0, 1);
  if (layer <= 1) {
    stream.bytes = text;
  } else {
    for (const std::string& frame : split(text, '|')) co_await wire.send(frame);
  }
  stream.is_recording = false;
  if (layer == 0) co_await agent::admit(wire, [] { return Labels{{std::string(64, 'a'), "fuzz"}}; });
  agent::Link link(agent::Link::Side::agent);
  const auto carry = [&]() -> Task<> {
    try {
      co_await link.carry(wire, 0);
    } catch (const Error&) {
      link.end(std::current_exception());
    }
  };
  co_await alongside(take_requests(link), carry());
}

void agent_protocol(const std::string& text) { Loop().run(agent_protocol_task(text)); }

Task<> http_task(std::string text) {
  Recording stream;
  stream.bytes = text;
  using Expect = http::MessageReader::Expect;
  http::MessageReader reader(stream, text.starts_with("HTTP") ? Expect::response : Expect::request);
  co_await reader.read_head();
  co_await reader.read_all(1 << 20);
}

void http_message(const std::string& text) { Loop().run(http_task(text)); }

void project(const std::string& text) { parse_toml(text, "f"); }

/// What muster has written to a cluster, and reads again.
void stored(const std::string& text) {
  const Json value = parse_json(text).value_or(nullptr);
  std::ignore = read_anchor(value).summary();
  if (const std::optional<Event> event = event_from(value)) to_json(*event);
  describe_stacks(inspections_from(value));
  if (text.starts_with("BZ")) unpack_lines(text);
  if (Field(value)["shape"].exists()) pod_note_from(text);
  Field(value)["plan"].exists() ? void(decode_order(text)) : void(decode_charter(text));
}

void replies(const std::string& text) {
  kube::exit_from_status(text);
  std::ignore = kube::ApiError::from_reply(400, text).is_passing();
  const Json event = parse_json(text).value_or(nullptr);
  kube::Clues clues;
  clues.add(kube::read_event(event));
  const kube::PodState state = kube::diagnose(kube::read_pod(Field(event)["object"]), "main", clues);
  sentence(state.exit ? state.exit->cause : state.waiting);
  to_json(job_status_from(event));
  std::ignore = summary_from(event).disturbed_replicas();
  kube::WatchState({}).apply(event);
}

}  // namespace
}  // namespace muster

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace muster;
  static const auto target =
      std::map<std::string, void (*)(const std::string&)>{
          {"session", session},      {"job", job},
          {"mars", mars_settings},   {"graphscope", graphscope_settings},
          {"words", words},          {"commands", commands},
          {"streams", streams},      {"replies", replies},
          {"agent", agent_protocol}, {"http", http_message},
          {"project", project},      {"stored", stored}}
          .at(environment_value("MUSTER_FUZZ"));
  try {
    target({data, size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
