#include "backend/kubernetes/anchor.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "agent/protocol/handshake.hpp"
#include "kube/watch.hpp"
#include "runtime/socket.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// All of an object's annotations together may have twice as much.
constexpr std::size_t largest_state = 128 << 10;

std::string new_holder() { return fmt::format("{}/{}/{}", host_name(), ::getpid(), random_token(6)); }

Duration renewal_interval(Duration lease) { return std::min<Duration>(lease / 4, 1min); }

/// It stands in an idle anchor in the place of a saved state, so that no muster takes over agents that are not its own.
std::string agents_version() { return fmt::format("agents {}", agent::protocol_version); }

bool say_the_same(Labels a, Labels b) {
  a.erase(annotation::expires);
  b.erase(annotation::expires);
  return a == b;
}

}  // namespace

Anchor::Anchor(kube::Client& client, Ownership& owner, const SessionOptions& options, BackendListener listener)
    : admission(client, listener.notice),
      client_(client),
      owner_(owner),
      options_(options),
      listener_(std::move(listener)),
      holder_(new_holder()),
      legacy_{agent::new_secret_key()} {}

kube::Collection Anchor::collection() const { return anchors(owner_.anchor_is_job, owner_.namespace_name); }

std::string Anchor::path() const { return collection().path(owner_.session); }

Labels Anchor::annotations() const {
  Labels all{{annotation::version, std::to_string(anchor_version)},
             {annotation::holder, holder_},
             {annotation::identity, options_.identity},
             {annotation::epoch, std::to_string(epoch_)},
             {annotation::expires, format_time(client_.server_time() + lease())},
             {annotation::status, to_json_text(to_json(listener_.summary()))}};
  if (!stop_heard_.empty()) all[annotation::stop_heard] = stop_heard_;
  if (!custody_.key.empty()) all[annotation::state] = idle_time_ ? agents_version() : listener_.saved_state();
  if (idle_time_ || was_idle_) all[annotation::idle] = idle_time_ ? "true" : "false";
  return all;
}

Labels Anchor::locked(Labels annotations) {
  if (custody_.key.empty() || annotations[annotation::state].empty()) return annotations;
  std::string& state = annotations[annotation::state];
  state = lock_legacy({legacy_.agents_key, state}, custody_.key);
  if (state.size() <= largest_state) return annotations;
  state.clear();
  if (!std::exchange(has_told_of_size_, true))
    listener_.notice("the session's plan and state are too large for its anchor, so no other coordinator can adopt it");
  return annotations;
}

void Anchor::hold(const kube::Meta& anchor) {
  meta_ = anchor;
  owner_.anchor_uid = anchor.uid;
}

Task<bool> Anchor::try_create() {
  std::string obstacle;
  try {
    renewed_ = now();
    const JsonObject manifest = anchor_manifest(owner_, options_.lease, locked(annotations()));
    const AnchorObject made =
        read_anchor(co_await (owner_.anchor_is_job ? admission.create_timer(collection(), manifest)
                                                   : admission.create(collection(), manifest)));
    hold(made.meta);
    was_suspended_ = made.counts_from_its_end;
    was_idle_ = false;
    co_return true;
  } catch (const kube::ApiError& error) {
    if (error.reason == "AlreadyExists") co_return false;
    if (!(error.is_denied() || error.is_by_policy()) || !owner_.anchor_is_job) throw;
    obstacle = error.is_denied() ? "this account may not create Jobs"
                                 : fmt::format("a policy refuses its Job ({})", error.what());
  }
  owner_.anchor_is_job = false;
  listener_.notice(fmt::format(
      "{}, so the session's anchor is a ConfigMap: if muster is killed, the cluster will not remove the session by "
      "itself; `muster delete {} -n {}` does",
      obstacle, owner_.session, owner_.namespace_name));
  co_return co_await try_create();
}

Task<> Anchor::inherit(std::string uid) {
  while (true) {
    renewed_ = now();
    const Json current = (co_await client_.find(path())).value_or(nullptr);
    const AnchorObject anchor = read_anchor(current);
    if (anchor.meta.uid != uid || anchor.meta.deleting || anchor.past_deadline)
      throw CausedError({Code::session_deleted});
    const bool is_pod = !options_.inherited_anchor.empty();
    if (is_pod && anchor.meta.annotations.contains(annotation::attached)) co_await forever();
    // The answer to this coordinator's own write may have been lost.
    if (anchor.holder != holder_) {
      if (custody_.earlier_epoch != 0 && anchor.epoch != custody_.earlier_epoch)
        throw CausedError({Code::taken_over, anchor.holder});
      epoch_ = anchor.epoch + 1;
    }
    const bool has_predecessor = anchor.meta.annotations.contains(annotation::state);
    if (has_predecessor && anchor.holder != holder_) legacy_ = unlock_legacy(anchor, custody_.key);
    // What the predecessor has said holds until this coordinator has restored its state.
    Labels notes = has_predecessor ? Labels{{annotation::holder, holder_}, {annotation::epoch, std::to_string(epoch_)}}
                                   : locked(annotations());
    if (!is_pod) notes[annotation::attached] = "true";
    try {
      co_await write_anchor(client_, path(), current, annotate(notes, anchor.meta.resource_version), may_patch_);
      hold(anchor.meta);
      co_return;
    } catch (const kube::ApiError& error) {
      if (error.status != 409) throw;
    }
  }
}

Task<> Anchor::claim() {
  owner_.anchor_is_job = custody_.anchor_is_job;
  if (!options_.inherited_anchor.empty()) co_return co_await inherit(options_.inherited_anchor);
  if (!custody_.anchor_uid.empty()) co_return co_await inherit(custody_.anchor_uid);
  if (keys_ && co_await keys_->recall()) {
    const Json likely_idle = co_await client_.look(path());
    if (read_anchor(likely_idle).is_idle() && co_await take(likely_idle)) co_return;
  }
  // A create that is under way gets a moment to finish, so that `release` knows what to delete.
  while (!co_await stoppable(try_create(), sleep_for(3s))) {
    std::optional<Json> existing = co_await client_.find(path());
    if (existing && co_await take(std::move(*existing))) co_return;
  }
}

Task<bool> Anchor::take(Json existing) {
  const AnchorObject anchor = read_anchor(existing);
  // The answer to this coordinator's own write may have been lost.
  const bool is_ours = was_idle_ && anchor.holder == holder_;
  const bool is_ending = anchor.meta.deleting || anchor.past_deadline || anchor.expires <= client_.server_time();
  const bool is_usable = keys_ && anchor.is_idle() && anchor.version <= anchor_version && !is_ending;
  const std::optional<Legacy> legacy = is_usable ? co_await keys_->open(anchor) : std::nullopt;
  if (legacy && legacy->saved_state == agents_version()) {
    epoch_ = anchor.epoch + 1;
    legacy_.agents_key = legacy->agents_key;
    stop_heard_ = anchor.stop_asked;
    was_idle_ = true;
    renewed_ = now();
    const auto write = [&]() -> Task<> {
      co_await write_anchor(client_, path(), existing, renewal(anchor, annotations()), may_patch_);
      hold(anchor.meta);
    };
    try {
      co_await stoppable(write(), sleep_for(3s));
    } catch (const kube::ApiError& error) {
      if (error.status != 409 && error.status != 404) throw;
    }
  } else if (is_ours) {
    hold(anchor.meta);
  } else {
    was_idle_ = false;
    const auto why_unfit = [&] {
      if (!keys_) return "this job does not use warm pods";
      if (is_ending) return "their time has run out, or they are being deleted";
      return legacy || anchor.version > anchor_version ? "another build of muster has made them"
                                                       : "neither this machine nor their agents gave their key";
    };
    co_await displace(std::move(existing), why_unfit());
  }
  co_return !owner_.anchor_uid.empty();
}

Task<> Anchor::displace(Json existing, std::string why_unfit) {
  const AnchorObject anchor = read_anchor(existing);
  const std::string place =
      fmt::format("the name \"{}\" is in use in the namespace {}", owner_.session, owner_.namespace_name);
  if (anchor.meta.label(label::kind) != "anchor")
    throw NameTaken(place + " by an object that is not muster's; choose another with --name");
  if (anchor.version > anchor_version)
    throw NameTaken(fmt::format("{} by an anchor of version {}, which needs a newer muster", place, anchor.version));
  // The cluster enforces a Job's deadline. Only the next coordinator of that name enforces any other.
  const bool lapsed = (!owner_.anchor_is_job || anchor.is_paused) && anchor.expires < client_.server_time();
  const bool ending = anchor.meta.deleting || anchor.past_deadline || lapsed;
  if (!ending) refuse_if_results_wait(anchor);
  const bool ours = !options_.identity.empty() && anchor.identity == options_.identity;
  if (!ending && !ours && !options_.take_over && !anchor.is_idle()) {
    throw NameTaken(
        fmt::format("{0} by a session that is already running, held by {1}; choose another with --name, end it with "
                    "`muster delete {2} -n {3}`, replace it with --take-over, or if its muster is gone, adopt it with "
                    "`muster attach {2} -n {3}`",
                    place, anchor.holder, owner_.session, owner_.namespace_name));
  }
  epoch_ = anchor.epoch + 1;
  try {
    Labels notes{{annotation::holder, holder_}, {annotation::epoch, std::to_string(epoch_)}};
    if (anchor.is_idle()) notes[annotation::idle] = "false";
    const JsonObject fence = annotate(notes, anchor.meta.resource_version);
    if (!anchor.meta.deleting) co_await write_anchor(client_, path(), existing, fence, may_patch_);
  } catch (const kube::ApiError& error) {
    if (error.status != 409 && error.status != 404) throw;
    co_return;
  }
  listener_.notice(anchor.is_idle()
                       ? fmt::format("the idle pods of {} are removed, since {}", owner_.session, why_unfit)
                       : "waiting for the earlier session named " + owner_.session + " to go");
  co_await client_.remove(path(), {.uid = anchor.meta.uid, .foreground = true});
  co_await kube::await_removal(client_, collection(), owner_.session, anchor.meta.uid);
}

void Anchor::lose(Cause why) {
  if (!loss_) loss_ = std::move(why);
  changed_.notify();
}

void Anchor::inspect(const AnchorObject& anchor) {
  const bool same = anchor.meta.uid == owner_.anchor_uid;
  if (anchor.exists() && (!same || anchor.holder != holder_ || anchor.epoch != epoch_)) {
    lose({Code::taken_over, anchor.holder});
    if (!std::exchange(taken_over_, true) && on_taken_over) on_taken_over();
    return;
  }
  // This comes before a loss, since `muster delete` goes on to delete the anchor of a coordinator that is slow.
  if (same && anchor.stop_asked != stop_heard_ && !anchor.stop_asked.empty() && listener_.asked_to_stop) {
    stop_heard_ = anchor.stop_asked;
    summary_changed();
    listener_.asked_to_stop();
  }
  // A Job that has nothing to complete takes a moment to be marked as complete.
  const bool is_settled = !anchor.counts_from_its_end || client_.server_time() > created() + 10s;
  if (same && is_settled && anchor.is_paused != std::exchange(is_paused_, anchor.is_paused) && is_paused_) {
    listener_.notice(fmt::format(
        "the session's anchor is suspended, so its lease is off: if muster is killed, the cluster will not remove the "
        "session by itself; `muster delete {} -n {}` does",
        owner_.session, owner_.namespace_name));
  }
  if (anchor.past_deadline || (!same && now() - renewed_ > options_.lease)) {
    lose({.code = Code::lease_expired, .message = "the cluster has removed the session", .duration = options_.lease});
  } else if (!same || anchor.meta.deleting) {
    lose({Code::session_deleted});
  }
}

JsonObject Anchor::renewal(const AnchorObject& anchor, const Labels& notes) {
  JsonObject changes = annotate(locked(notes), anchor.meta.resource_version);
  if (owner_.anchor_is_job) {
    const WallTime start = anchor.started.value_or(client_.server_time());
    // One second more, because the server's clock is known only to the second.
    changes["spec"] = JsonObject{{anchor.counts_from_its_end ? "ttlSecondsAfterFinished" : "activeDeadlineSeconds",
                                  (client_.server_time() - start + lease() + 2s) / 1s}};
  }
  return changes;
}

Task<> Anchor::renew() {
  while (!loss_) {
    const TimePoint began = now();
    // The read also brings the server's clock up to date.
    const Json current = (co_await client_.find(path())).value_or(nullptr);
    const AnchorObject anchor = read_anchor(current);
    inspect(anchor);
    if (loss_ || (idle_time_ && anchor.is_idle())) co_return;
    const std::uint64_t version = summary_version_;
    const Labels notes = annotations();
    try {
      inspect(read_anchor(co_await write_anchor(client_, path(), current, renewal(anchor, notes), may_patch_)));
      renewed_ = began;
      written_version_ = version;
      written_ = notes;
      changed_.notify();
      co_return;
    } catch (const kube::ApiError& error) {
      if (error.status != 409 && error.status != 404) throw;
    }
  }
}

Task<bool> Anchor::confirm(Duration freshness, std::uint64_t published) {
  const TimePoint asked = now();
  const Semaphore::Permit permit = co_await writing_.acquire();
  if (renewed_ < asked - freshness || written_version_ < published) co_await renew();
  co_return !loss_;
}

Task<> Anchor::publish() {
  const std::uint64_t wanted = summary_version_;
  const Semaphore::Permit permit = co_await writing_.acquire();
  if (written_version_ < wanted) co_await renew();
}

void Anchor::summary_changed() {
  ++summary_version_;
  changed_.notify();
}

Task<> Anchor::renew_forever() {
  const Duration interval = renewal_interval(options_.lease);
  std::string last_problem;
  while (true) {
    const bool early = co_await with_deadline(renewed_ + interval,
                                              changed_.until([this] { return written_version_ != summary_version_; }));
    if (early && now() < renewed_ + interval && say_the_same(annotations(), written_)) {
      written_version_ = summary_version_;
    } else {
      try {
        // A connection that has died silently must not use up the lease.
        co_await with_timeout(std::clamp<Duration>(interval, 2s, 15s), confirm());
      } catch (const Error& error) {
        if (std::exchange(last_problem, error.what()) != error.what())
          listener_.notice("cannot renew the lease: " + last_problem);
      }
    }
    co_await sleep_for(std::min<Duration>(interval, 500ms));
  }
}

Task<> Anchor::warn_until_expiry() {
  while (true) {
    const TimePoint seen = renewed_;
    const auto renewed = [&] { return changed_.until([&] { return renewed_ != seen; }); };
    if (co_await with_deadline(seen + std::min<Duration>(options_.lease / 2, 90s), renewed())) continue;
    listener_.notice("the lease could not be renewed; unless it is, the cluster removes the session in " +
                     format_duration(seen + options_.lease - now()));
    // The cluster has the last word, if it can be asked within a little more time.
    if (co_await with_deadline(std::max(seen + options_.lease, now()) + 5s, renewed())) continue;
    cut_off_ = true;
    lose({.code = Code::lease_expired, .message = "it could not be renewed", .duration = options_.lease});
    co_return;
  }
}

Task<> Anchor::watch() {
  // A refused watch is no reason to end, since each renewal looks at the anchor too.
  kube::WatchHandlers handlers{.changed = [this](const Json& anchor) { inspect(read_anchor(anchor)); },
                               .removed = [this](const std::string&, const std::string&) { inspect({}); },
                               .refused = [](const kube::ApiError&) {}};
  co_await kube::watch(client_, collection(), {{"fieldSelector", "metadata.name=" + owner_.session}}, handlers);
}

Task<> Anchor::keep() {
  co_await with_scope([this](Scope& scope) -> Task<> {
    scope.spawn(renew_forever());
    scope.spawn(warn_until_expiry());
    scope.spawn(watch());
    co_await changed_.until([this] { return static_cast<bool>(loss_); });
    scope.cancel(sentence(loss_));
  });
}

Task<> Anchor::leave_idle(Duration time) {
  if (keys_) co_await keys_->keep(custody_.key);
  const Semaphore::Permit permit = co_await writing_.acquire();
  idle_time_ = time;
  co_await renew();
}

Task<> Anchor::release(bool owns_nothing) {
  if (owner_.anchor_uid.empty() || taken_over_) co_return;
  if (keys_) co_await keys_->forget();
  // A detached coordinator's own pod and rights go with the anchor, so it could not see the end.
  const bool detached = !options_.inherited_anchor.empty();
  if (co_await client_.remove(path(), {.uid = owner_.anchor_uid, .foreground = detached || !owns_nothing}) && !detached)
    co_await kube::await_removal(client_, collection(), owner_.session, owner_.anchor_uid);
}

}  // namespace muster
