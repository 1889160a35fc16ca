#pragma once

// What the commands that run a session share.

#include "cli/common/io.hpp"
#include "cli/common/place.hpp"
#include "jobs/adoption/charter.hpp"
#include "jobs/submit/submit.hpp"

namespace muster::cli {

struct SessionFlags {
  Place place;
  LogView view;
  /// Only the fields that have a flag of the same name are set.
  SessionOptions given;
  bool no_save = false;
  bool dry_run = false;
  std::optional<int> lifeline;
  bool forward = false;
  /// As `forward_ports` takes them.
  std::vector<int> forwarded_numbers;

  [[nodiscard]] SessionOptions options() const;
};

struct DetachFlags {
  bool detach = false;
  DetachOptions given;
  std::optional<Duration> record_ttl;
};

struct RecoveryFlags {
  bool in_place = false;
  std::optional<Duration> stall;
};

void add_recovery_flags(Command& command, RecoveryFlags& flags);
void add_queue_flag(Command& command, std::string& queue);
void add_timeout_flag(Command& command, Duration& timeout);
void add_dry_run_flag(Command& command, bool& dry_run);
/// Declares the place, the output and the session's settings, each under its heading, but not --timeout or --dry-run.
void add_session_flags(Command& command, SessionFlags& flags);
/// Only the session's settings.
void add_session_settings(Command& command, SessionFlags& flags);
void add_forward_flag(Command& command, SessionFlags& flags);
void add_coordinator_image_flags(Command& command, CoordinatorImage& image);
void add_detach_flags(Command& command, DetachFlags& flags);

kube::ConfigChoice cluster_of(const SessionOptions& options);
/// Chooses the destination of what a command creates. The namespace of `options` outranks the document's.
ChooseDestination destination_for(Context& context, SessionOptions options, bool dry_run);

/// Where a session stands among others that the same muster runs.
struct Seat {
  BackendFactory make = make_backend;
  /// If it is set, the session takes this over instead of `Context::interrupt`.
  Interrupt* interrupt = nullptr;
  /// If there is one, it stands before the session's sources, and in its JSON events as `run`.
  std::string label;
  /// It does not tell of the steps of a start that goes well.
  bool is_brief = false;
};

/// Throws `InputError` for flags that a session in the foreground cannot use.
void check_attached(const SessionFlags& flags);
/// Prints what it would create, as YAML documents.
Task<> print_manifests(Console& console, const Coordinator& coordinator);

/// Runs a plan in the foreground, with its output, progress and control socket, or prints it for a dry run. Meanwhile
/// signals stop the session instead of cancelling the command. Returns muster's exit status.
Task<int> run_attached(Context& context, SessionFlags flags, Plan plan, SessionOptions options,
                       Driver* driver = nullptr, Succession succession = {}, Seat seat = {});
/// Waits until the far end of the pipe `fd` has been closed, and for ever if there is no such pipe.
Task<> await_hang_up(std::optional<int> fd);

/// The image from the flag, or else from `MUSTER_COORDINATOR_IMAGE`, or else from the user's settings file. Its name is
/// empty if none of them gives one. Throws `InputError` for a settings file that is not valid.
Task<CoordinatorImage> coordinator_image(CoordinatorImage from_flags);
/// Throws `InputError` if the flags are for a detached session, and this is none.
void refuse_keeping(const DetachFlags& detach, const std::string& advice);
/// Throws `InputError` if the session cannot be detached with these flags. It needs no cluster.
Task<> check_detaching(SessionFlags flags, DetachFlags detach, Order order);
/// Hands a session to a coordinator in the cluster or in the background, or prints it for a dry run. With `follow` it
/// goes on as `logs -f`.
Task<int> run_detached(Context& context, SessionFlags flags, DetachFlags detach, Order order, bool follow = false);
/// Prints the event that tells a program of a job that has been handed to the cluster.
void print_submitted(Console& console, const LogView& view, const std::string& name, const std::string& namespace_name);

}  // namespace muster::cli
