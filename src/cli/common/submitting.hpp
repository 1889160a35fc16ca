#pragma once

// What `submit`, `run` and `notebook create` do with a submission.

#include "cli/common/sessions.hpp"

namespace muster::cli {

struct JobFlags {
  SessionFlags session;
  DetachFlags detach;
  RecoveryFlags recovery;
  std::string name;
  std::string via;
  std::string queue;
  /// Each is `VOLUME=FOLDER`.
  std::vector<std::string> stand_ins;

  /// Throws `InputError`.
  [[nodiscard]] SubmitOptions options() const;
};

/// Declares what `submit` and `run` share, after their own flags. `via` must hold the command's default.
void add_job_flags(Command& command, JobFlags& flags);
/// The same without the flags of the place and the output.
void add_job_settings(Command& command, JobFlags& flags);
void add_notebook_flags(Command& command, NotebookOptions& options);
/// It takes the words of --via.
Via via_named(const std::string& word);

/// What to do once a job has been submitted.
struct Afterwards {
  bool follow = false;
  /// An operator's job is deleted when muster ends.
  bool remove = false;
  /// muster does not exit with 0 if a rank has failed after an operator's job had succeeded.
  bool counts_late_failures = false;
};

/// Throws `InputError` for a session that could not be run in the way that the flags ask for.
Task<> check_submission(JobFlags flags, Submission submission, Afterwards afterwards);
/// Prints it for a dry run. Otherwise it submits it, or runs it in the foreground, and returns muster's exit status.
Task<int> carry_out(Context& context, JobFlags flags, Submission submission, Afterwards afterwards);
/// Waits until a notebook runs or has stopped, and says so.
Task<> await_notebook_and_tell(Context& context, ClusterJob& job, Phase phase, Duration timeout, std::string format);

}  // namespace muster::cli
