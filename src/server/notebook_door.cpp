#include "server/notebook_door.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/notebooks/notebooks.hpp"
#include "plan/names.hpp"
#include "runtime/trace.hpp"

namespace muster::server {
namespace {
using namespace std::chrono_literals;

/// Browsers take every name below this one for their own machine.
constexpr const char* own_machine = "localhost";
constexpr std::size_t label_size = 32;

std::string label_for(const std::string& token) { return digest_of("door/" + token).substr(0, label_size); }

/// It is empty unless the request is for a notebook's host name.
std::string label_in(const Cluster& cluster, const http::Headers& headers) {
  const std::string host =
      http::parse_url(lower_case(http::header_value(headers, "host")), "http").value_or(http::Url()).host;
  if (!cluster.config || host.find_first_not_of("0123456789abcdef") != label_size || host[label_size] != '.') return "";
  const std::string domain = host.substr(label_size + 1);
  return domain == own_machine || domain == cluster.notebook_domain ? host.substr(0, label_size) : "";
}

/// Whoever asks has not signed in, so all that is wrong with an address gives the same answer.
Task<std::unique_ptr<ByteStream>> open_door(Cluster& cluster, const std::vector<User>& users, std::string label,
                                            std::string target) {
  const std::vector<std::string> steps = split(target.substr(0, target.find('?')), '/');
  const auto may_use_it = [&](const User& user) { return user.may_use(steps[2]); };
  Access access(cluster, the_server());
  Json wanted;
  if (steps.size() > 3 && steps[1] == "notebook" && is_dns_label(steps[2]) && is_dns_label(steps[3]) &&
      std::any_of(users.begin(), users.end(), may_use_it)) {
    const auto read = [&]() -> Task<Json> {
      try {
        const std::string token = co_await notebook_token(access.client(steps[2]), steps[3]);
        co_return token.empty() ? Json() : Json(label_for(token));
      } catch (const Error&) {
        co_return nullptr;
      }
    };
    const TimePoint not_before = std::max(now() - 2s, cluster.shared->written_at);
    wanted = *co_await cluster.shared->details.get(join({"door", steps[2], steps[3]}, "/"), not_before, read);
  }
  // The time that comparing digests takes says nothing about the label.
  if (digest_of(Field(wanted).text()) != digest_of(label))
    throw NotFound("there is no notebook at this address; open it from muster's page");
  co_return co_await connect_to_notebook(access.client(steps[2]), steps[3]);
}

/// A proxy in front of the server may use one connection for several users. So the notebook gets only this one request.
Task<> converse(http::MessageReader& request, ByteStream& near, ByteStream& far) {
  const http::Head& head = request.head();
  const bool is_socket = lower_case(http::header_value(head.headers, "upgrade")) == "websocket";
  const bool is_chunked = !http::header_value(head.headers, "transfer-encoding").empty();
  http::Request passed{head.method, head.target, head.headers};
  std::erase_if(passed.headers, [](const auto& header) { return lower_case(header.first) == "connection"; });
  passed.headers.emplace_back("Connection", is_socket ? "Upgrade" : "close");
  co_await http::write_request(far, passed);
  const auto send = [&]() -> Task<> {
    for (auto bytes = co_await request.read(); !bytes.empty(); bytes = co_await request.read())
      co_await far.write(is_chunked ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes) : std::string(bytes));
    if (is_chunked) co_await far.write("0\r\n\r\n");
    co_await (is_socket ? pour(near, far) : http::Reply(near, {}).abandoned());
  };
  co_await race(pour(far, near), send());
}

}  // namespace

std::string door_of(const Cluster& cluster, const http::Url& server, const JobStatus& notebook,
                    const std::string& token) {
  const bool is_own_machine = server.host == own_machine || server.host == "127.0.0.1" || server.host == "::1";
  http::Url door = server;
  door.host = is_own_machine ? own_machine : cluster.notebook_domain;
  if (door.host.empty() || token.empty()) return "";
  return fmt::format("//{}.{}{}", label_for(token), door.authority(),
                     notebook_path(notebook.namespace_name, notebook.name));
}

Task<bool> pass_to_notebook(Cluster& cluster, const std::vector<User>& users, http::MessageReader& request,
                            ByteStream& connection) {
  const std::string label = label_in(cluster, request.head().headers);
  if (label.empty()) co_return false;
  std::unique_ptr<ByteStream> notebook;
  std::pair<int, std::string> refusal;
  try {
    notebook = co_await open_door(cluster, users, label, request.head().target);
  } catch (const Error& error) {
    refusal = {dynamic_cast<const NotFound*>(&error) != nullptr ? 404 : 502, error.what()};
  }
  if (!notebook) {
    co_await http::Reply(connection, {}).send(refusal.first, "text/plain", refusal.second + "\n");
    co_return true;
  }
  try {
    co_await converse(request, connection, *notebook);
  } catch (const Error& error) {
    trace(fmt::format("a connection to a notebook ended: {}", error.what()));
  }
  co_return true;
}

}  // namespace muster::server
