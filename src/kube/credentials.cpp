#include "kube/credentials.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "kube/oidc.hpp"
#include "logs/lines.hpp"
#include "plan/document.hpp"
#include "process/local_launcher.hpp"
#include "runtime/json.hpp"
#include "runtime/worker.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;
using std::chrono::system_clock;

/// Long enough for a person to log in through a browser.
constexpr Duration plugin_time_limit = 5min;
constexpr std::size_t largest_credential = std::size_t{1} << 20;

std::string exec_info(const ExecPlugin& plugin, bool interactive) {
  JsonObject spec{{"interactive", interactive}};
  if (std::optional<Json> cluster = parse_json(plugin.cluster_info)) spec["cluster"] = std::move(*cluster);
  return to_json_text(JsonObject{{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", spec}});
}

/// A parse error could quote the plugin's output, which holds credentials, so the error is dropped.
Node parse_credential(const std::string& output) {
  try {
    return parse_document(output, "");
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

Credentials::Credentials(const Config& config, http::Client& http, Notice notice)
    : config_(config),
      http_(http),
      notice_(std::move(notice)),
      tls_(config.tls),
      authorization_(config.authorization) {}

Task<int> Credentials::sign(http::Headers& headers) {
  if (system_clock::now() >= stale_at_) {
    const int seen = version_;
    const Semaphore::Permit permit = co_await refreshing_.acquire();
    if (version_ == seen) {
      co_await (config_.plugin ? run_plugin(*config_.plugin) : read_files());
      if (config_.oidc) co_await use_oidc(*config_.oidc);
      ++version_;
    }
  }
  if (!authorization_.empty()) headers.emplace_back("Authorization", authorization_);
  headers.insert(headers.end(), config_.impersonation.begin(), config_.impersonation.end());
  co_return version_;
}

void Credentials::refused(int version) noexcept {
  if (version == version_) stale_at_ = {};
}

void Credentials::use_certificate(const std::string& certificate, const std::string& key) {
  if (certificate == tls_.certificate && key == tls_.key) return;
  http::TlsOptions next = tls_;
  next.certificate = certificate;
  next.key = key;
  http_.set_tls(next);
  tls_ = std::move(next);
}

Task<> Credentials::read_files() {
  const auto read = [](const std::string& path) { return run_blocking([path] { return read_file(path); }); };
  try {
    if (!config_.token_file.empty()) {
      const std::string token(trim(co_await read(config_.token_file)));
      if (token.empty()) throw Error("the token file " + config_.token_file + " is empty");
      authorization_ = "Bearer " + token;
    }
    if (!config_.certificate_file.empty() && !config_.key_file.empty()) {
      const std::string certificate = co_await read(config_.certificate_file);
      use_certificate(certificate, co_await read(config_.key_file));
    }
  } catch (const Error& error) {
    // A file that is being replaced may be missing or half written. The last good value is used in the meantime.
    if (!config_.token_file.empty() && authorization_.empty()) throw http::Rejected(error.what());
  }
  stale_at_ = system_clock::now() + 50s;
}

Task<> Credentials::use_oidc(const OidcUser& user) {
  stale_at_ = {};
  const IdToken token = co_await current_id_token(user, notice_);
  authorization_ = "Bearer " + token.text;
  stale_at_ = token.stale_at;
}

Task<> Credentials::run_plugin(const ExecPlugin& plugin) {
  const std::string name = "the credential plugin " + plugin.command.argv.at(0);
  const bool interactive = plugin.interactive_mode != "Never" && ::isatty(STDIN_FILENO) == 1;
  if (plugin.interactive_mode == "Always" && !interactive) throw http::Rejected(name + " needs a terminal");
  Command command = plugin.command;
  command.env["KUBERNETES_EXEC_INFO"] = exec_info(plugin, interactive);
  command.stop.grace = 1s;

  std::string output;
  LineSplitter prompts;
  const auto tell = [this](std::string_view line) { notice_(std::string(line)); };
  const auto collect = [&](Origin from, std::string_view bytes) -> Task<> {
    if (from.stream == Stream::out) output += bytes.substr(0, largest_credential - output.size());
    if (from.stream == Stream::err) for_each_line(prompts.feed(bytes), tell);
    if (interactive) for_each_line(prompts.finish(), tell);  // A prompt has no newline.
    co_return;
  };
  LocalLauncher here;
  const std::optional<Exit> exit =
      co_await with_timeout(plugin_time_limit, here.run(command, {.output = collect, .inherit_input = interactive}));
  for_each_line(prompts.finish(), tell);
  if (!exit) throw http::Rejected(name + " did not finish in " + format_duration(plugin_time_limit));
  if (exit->kind == Exit::Kind::not_run)
    throw http::Rejected(fmt::format("{} {}\n{}", name, exit->reason(), trim(plugin.install_hint)));
  if (!exit->ok()) throw http::Rejected(name + " " + exit->reason());

  const Node credential = parse_credential(output);
  const Node& status = credential["status"];
  const std::string& certificate = status["clientCertificateData"].text;
  const std::string& key = status["clientKeyData"].text;
  if (credential["apiVersion"].text != plugin.api_version) {
    throw http::Rejected(name + " did not print an ExecCredential of version " + plugin.api_version);
  }
  if (certificate.empty() != key.empty() || (certificate.empty() && status["token"].text.empty())) {
    throw http::Rejected(name + " gave neither a token nor a certificate with its key");
  }
  authorization_ = status["token"].text.empty() ? "" : "Bearer " + status["token"].text;
  use_certificate(certificate, key);
  const std::optional<WallTime> expiry = parse_time(status["expirationTimestamp"].text);
  stale_at_ = expiry ? *expiry - std::min<Duration>(60s, (*expiry - system_clock::now()) / 10) : WallTime::max();
}

}  // namespace muster::kube
