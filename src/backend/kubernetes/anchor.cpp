#include "backend/kubernetes/anchor.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "kube/watch.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

std::string new_holder() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return fmt::format("{}/{}/{}", host.data(), ::getpid(), random_token(6));
}

bool has_expired(Field anchor) {
  const Field conditions = anchor["status"]["conditions"];
  return conditions.find("type", "Failed")["status"].text() == "True" ||
         conditions.find("type", "FailureTarget")["status"].text() == "True";
}

Duration renewal_interval(Duration lease) { return std::min<Duration>(lease / 4, 1min); }

}  // namespace

kube::Collection anchors(bool jobs, const std::string& namespace_name) {
  return {jobs ? "batch/v1" : "v1", jobs ? "jobs" : "configmaps", namespace_name};
}

Task<> await_removal(kube::Client& client, kube::Collection collection, std::string name, std::string uid) {
  bool present = false;
  Latch gone;
  const auto check = [&] {
    if (!present) gone.set();
  };
  kube::WatchHandlers handlers{
      .changed = [&](const Json& object) { present = Field(object)["metadata"]["uid"].text() == uid; },
      .removed = [&](const std::string&, const std::string&) { gone.set(); },
      .listed = check};
  co_await race(gone.wait(),
                kube::watch(client, std::move(collection), {{"fieldSelector", "metadata.name=" + name}}, handlers));
}

Task<> await_no_pods(kube::Client& client, std::string namespace_name, std::string anchor_uid) {
  std::set<std::string> present;
  Latch gone;
  const auto check = [&] {
    if (present.empty()) gone.set();
  };
  kube::WatchHandlers handlers{
      .changed = [&](const Json& pod) { present.insert(Field(pod)["metadata"]["uid"].text()); },
      .removed =
          [&](const std::string&, const std::string& uid) {
            present.erase(uid);
            check();
          },
      .listed = check};
  const http::Query selector{{"labelSelector", fmt::format("{}={}", label::anchor, anchor_uid)}};
  co_await race(gone.wait(), kube::watch(client, kube::pods(namespace_name), selector, handlers));
}

Task<bool> await_leftover(kube::Client& client, const Ownership& owner, kube::Collection collection, std::string name) {
  const std::optional<Json> existing = co_await client.find(collection.path(name));
  if (!existing) co_return true;
  const Field labels = Field(*existing)["metadata"]["labels"];
  const bool left_over = labels[label::session].text() == owner.session && labels[label::anchor].exists() &&
                         labels[label::anchor].text() != owner.anchor_uid;
  if (left_over) co_await await_removal(client, collection, name, Field(*existing)["metadata"]["uid"].text());
  co_return left_over;
}

Anchor::Anchor(kube::Client& client, Ownership& owner, const SessionOptions& options, kube::Notice notice)
    : client_(client), owner_(owner), options_(options), notice_(std::move(notice)), holder_(new_holder()) {}

kube::Collection Anchor::collection() const { return anchors(owner_.anchor_is_job, owner_.namespace_name); }

Labels Anchor::annotations() const {
  return {{annotation::version, std::to_string(anchor_version)},
          {annotation::holder, holder_},
          {annotation::identity, options_.identity},
          {annotation::epoch, std::to_string(epoch_)},
          {annotation::expires, format_time(client_.server_time() + options_.lease)},
          {annotation::status, status_}};
}

Task<bool> Anchor::try_create() {
  try {
    renewed_ = now();
    const Json created = co_await client_.create(collection(), anchor_manifest(owner_, options_.lease, annotations()));
    owner_.anchor_uid = Field(created)["metadata"]["uid"].text();
    co_return true;
  } catch (const kube::ApiError& error) {
    if (error.reason == "AlreadyExists") co_return false;
    if (!error.is_denied() || !owner_.anchor_is_job) throw;
  }
  owner_.anchor_is_job = false;
  notice_(
      "this account may not create Jobs, so the session's anchor is a ConfigMap: if muster is killed, the cluster "
      "will not remove the session by itself; `muster delete " +
      owner_.session + "` does");
  co_return co_await try_create();
}

Task<> Anchor::inherit() {
  while (true) {
    renewed_ = now();
    const Json current = (co_await client_.find(collection().path(owner_.session))).value_or(nullptr);
    const Field metadata = Field(current)["metadata"];
    if (metadata["uid"].text() != options_.inherited_anchor || metadata["deletionTimestamp"].exists())
      throw Error("the session was deleted from the cluster");
    epoch_ = parse_integer(metadata["annotations"][annotation::epoch].text()).value_or(0) + 1;
    status_ = metadata["annotations"][annotation::status].text();
    try {
      co_await write(current, {{"metadata", JsonObject{{"resourceVersion", metadata["resourceVersion"].text()},
                                                       {"annotations", json_object(annotations())}}}});
      owner_.anchor_uid = options_.inherited_anchor;
      co_return;
    } catch (const kube::ApiError& error) {
      if (error.status != 409) throw;
    }
  }
}

Task<> Anchor::claim() {
  if (!options_.inherited_anchor.empty()) co_return co_await inherit();
  // A create that is under way gets a moment to finish, so that `release` knows what to delete.
  while (!co_await stoppable(try_create(), sleep_for(3s))) {
    if (std::optional<Json> existing = co_await client_.find(collection().path(owner_.session))) {
      co_await displace(std::move(*existing));
    }
  }
}

Task<> Anchor::displace(Json existing) {
  const Field metadata = Field(existing)["metadata"];
  const Field notes = metadata["annotations"];
  const std::string place =
      fmt::format("the name \"{}\" is in use in the namespace {}", owner_.session, owner_.namespace_name);
  if (metadata["labels"][label::kind].text() != "anchor") {
    throw NameTaken(place + " by an object that is not muster's; choose another with --name");
  }
  if (parse_integer(notes[annotation::version].text()) > anchor_version) {
    throw NameTaken(fmt::format("{} by an anchor of version {}, which needs a newer muster", place,
                                notes[annotation::version].text()));
  }
  // A Job's deadline is the cluster's to enforce. Nothing enforces a ConfigMap's, but the next claimant.
  const bool lapsed = !owner_.anchor_is_job && parse_time(notes[annotation::expires].text()) < client_.server_time();
  const bool ending = metadata["deletionTimestamp"].exists() || has_expired(existing) || lapsed;
  const bool ours = !options_.identity.empty() && notes[annotation::identity].text() == options_.identity;
  if (!ending && !ours && !options_.take_over) {
    throw NameTaken(
        fmt::format("{} by a session that is already running, held by {}; choose another with --name, end it "
                    "with `muster delete {}`, or replace it with --take-over",
                    place, notes[annotation::holder].text(), owner_.session));
  }
  const std::string path = collection().path(owner_.session);
  epoch_ = parse_integer(notes[annotation::epoch].text()).value_or(0) + 1;
  try {
    const JsonObject fence{
        {"resourceVersion", metadata["resourceVersion"].text()},
        {"annotations", json_object({{annotation::holder, holder_}, {annotation::epoch, std::to_string(epoch_)}})}};
    if (!metadata["deletionTimestamp"].exists()) co_await write(existing, {{"metadata", fence}});
  } catch (const kube::ApiError& error) {
    if (error.status != 409 && error.status != 404) throw;
    co_return;
  }
  notice_("waiting for the earlier session named " + owner_.session + " to go");
  co_await client_.remove(path, {.uid = metadata["uid"].text(), .foreground = true});
  co_await await_removal(client_, collection(), owner_.session, metadata["uid"].text());
}

void Anchor::lose(std::string why) {
  if (loss_.empty()) loss_ = std::move(why);
  changed_.notify();
}

void Anchor::inspect(Field anchor) {
  const Field metadata = anchor["metadata"];
  const std::string holder = metadata["annotations"][annotation::holder].text();
  const bool same = metadata["uid"].text() == owner_.anchor_uid;
  if (anchor.exists() &&
      (!same || holder != holder_ || metadata["annotations"][annotation::epoch].text() != std::to_string(epoch_))) {
    taken_over_ = true;
    lose(taken_over_reason + holder);
  } else if (has_expired(anchor) || (!same && now() - renewed_ > options_.lease)) {
    lose("the session's lease of " + format_duration(options_.lease) + " ran out, so the cluster has removed it");
  } else if (!same || metadata["deletionTimestamp"].exists()) {
    lose("the session was deleted from the cluster");
  }
}

/// Some Roles, such as GraphScope's, allow `update` but not `patch`.
Task<Json> Anchor::write(Json current, JsonObject changes) {
  const std::string path = collection().path(owner_.session);
  try {
    if (may_patch_) co_return co_await client_.patch(path, changes);
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
  }
  merge_overlay(current, changes);
  Json written = co_await client_.replace(path, std::move(current));
  may_patch_ = false;
  co_return written;
}

Task<> Anchor::renew() {
  const std::string path = collection().path(owner_.session);
  while (loss_.empty()) {
    const TimePoint began = now();
    // The read also brings the server's clock up to date.
    const Json current = (co_await client_.find(path)).value_or(nullptr);
    inspect(current);
    if (!loss_.empty()) co_return;
    const Field metadata = Field(current)["metadata"];
    status_changed_ = false;
    JsonObject changes{{"metadata", JsonObject{{"resourceVersion", metadata["resourceVersion"].text()},
                                               {"annotations", json_object(annotations())}}}};
    if (owner_.anchor_is_job) {
      const WallTime start = parse_time(Field(current)["status"]["startTime"].text()).value_or(client_.server_time());
      // One second more, because the server's clock is known only to the second.
      changes["spec"] =
          JsonObject{{"activeDeadlineSeconds", (client_.server_time() - start + options_.lease + 2s) / 1s}};
    }
    try {
      inspect(co_await write(current, std::move(changes)));
      renewed_ = began;
      changed_.notify();
      co_return;
    } catch (const kube::ApiError& error) {
      if (error.status != 409 && error.status != 404) throw;
    }
  }
}

Task<bool> Anchor::confirm(Duration freshness) {
  const TimePoint asked = now();
  const Semaphore::Permit permit = co_await writing_.acquire();
  if (renewed_ < asked - freshness) co_await renew();
  co_return loss_.empty();  // NOLINT(bugprone-standalone-empty): it misreads co_return
}

void Anchor::publish(std::string status) {
  if (status == status_) return;
  status_ = std::move(status);
  status_changed_ = true;
  changed_.notify();
}

Task<> Anchor::renew_forever() {
  const Duration interval = renewal_interval(options_.lease);
  std::string last_problem;
  while (true) {
    co_await with_deadline(renewed_ + interval, changed_.until([this] { return status_changed_; }));
    try {
      // A connection that has died silently must not use up the lease.
      co_await with_timeout(std::clamp<Duration>(interval, 2s, 15s), confirm());
    } catch (const Error& error) {
      if (std::exchange(last_problem, error.what()) != error.what()) notice_("cannot renew the lease: " + last_problem);
    }
    co_await sleep_for(std::min<Duration>(interval, 500ms));
  }
}

Task<> Anchor::warn_until_expiry() {
  while (true) {
    const TimePoint seen = renewed_;
    const auto renewed = [&] { return changed_.until([&] { return renewed_ != seen; }); };
    if (co_await with_deadline(seen + std::min<Duration>(options_.lease / 2, 90s), renewed())) continue;
    notice_("the lease could not be renewed; unless it is, the cluster removes the session in " +
            format_duration(seen + options_.lease - now()));
    // The cluster has the last word, if it can be asked within a little more.
    if (co_await with_deadline(std::max(seen + options_.lease, now()) + 5s, renewed())) continue;
    cut_off_ = true;
    lose("the session's lease of " + format_duration(options_.lease) + " ran out while it could not be renewed");
    co_return;
  }
}

Task<> Anchor::watch() {
  kube::WatchHandlers handlers{.changed = [this](const Json& anchor) { inspect(anchor); },
                               .removed = [this](const std::string&, const std::string&) { inspect(Json()); }};
  co_await kube::watch(client_, collection(), {{"fieldSelector", "metadata.name=" + owner_.session}}, handlers);
}

Task<> Anchor::keep() {
  co_await with_scope([this](Scope& scope) -> Task<> {
    scope.spawn(renew_forever());
    scope.spawn(warn_until_expiry());
    scope.spawn(watch());
    co_await changed_.until([this] { return !loss_.empty(); });
    scope.cancel(loss_);
  });
}

Task<> Anchor::release(bool owns_nothing) {
  if (owner_.anchor_uid.empty() || taken_over_) co_return;
  // A detached coordinator's own pod and rights go with the anchor, so it could not see the end.
  const bool detached = !options_.inherited_anchor.empty();
  if (co_await client_.remove(collection().path(owner_.session),
                              {.uid = owner_.anchor_uid, .foreground = detached || !owns_nothing}) &&
      !detached) {
    co_await await_removal(client_, collection(), owner_.session, owner_.anchor_uid);
  }
}

}  // namespace muster
