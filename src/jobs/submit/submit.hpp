#pragma once

// Submitting a job, for the command line and the server alike. `prepare` reads and checks what was typed, and creates
// nothing. `submit` then hands the result to the cluster.

#include <variant>

#include "jobs/detached/detach.hpp"
#include "kinds/common/job_file.hpp"
#include "kinds/notebook/notebook.hpp"
#include "kinds/sources/script.hpp"
#include "kinds/sources/submarine.hpp"

namespace muster {

/// What runs a job. For a notebook, `session` means a StatefulSet.
enum class Via : std::uint8_t {
  automatic,  ///< Its operator if the cluster serves the kind, and otherwise a session.
  its_operator,
  session,
};

struct SubmitOptions {
  SessionOptions session;
  /// It replaces the document's own name, unless it is empty.
  std::string name;
  Via via = Via::automatic;
  /// It is to replace the job of its name.
  bool update = false;
  /// Nothing will be created, so the cluster is asked only briefly, and need not answer.
  bool dry_run = false;
  /// The folders that stand in for volumes on this machine, by the volume's name.
  Labels stand_ins;
  std::optional<Duration> record_ttl;
  std::string git_image = ExperimentOptions().git_image;
  NotebookOptions notebook;
  /// The owner of a notebook that names none.
  std::string owner;
  /// These three change a session's plan, and no operator can honour them.
  bool in_place = false;
  std::optional<Duration> stall;
  std::optional<Duration> finish_within;
  /// It outranks the queue that the document names.
  std::string queue;
  /// It restarts in place without having been asked to, because its replicas are to serve for more than one run.
  bool keeps_replicas = false;
  /// The file that the document stands in, if it may have others.
  std::shared_ptr<const JobFile> whole_file;
};

/// Where a job goes.
struct Destination {
  /// It is null on this machine, and in a dry run without a kubeconfig.
  std::shared_ptr<kube::Client> client;
  std::string namespace_name;
};

/// Chooses the destination, given the namespace that the document names, which may be empty.
using ChooseDestination = std::function<Task<Destination>(std::string from_document)>;

struct OperatorJob {
  const Kind* kind = nullptr;
  JsonObject object;
  /// What it needs and will own, such as its code.
  std::vector<JsonObject> dependents;
  bool update = false;
  RecordSettings record;
};

/// The objects that are created before a job, unless they exist.
struct Companions {
  /// These go when the job does.
  std::vector<JsonObject> owned;
  std::vector<JsonObject> lasting;

  [[nodiscard]] std::vector<JsonObject> all() const;
};

/// All that submitting one job will create.
struct Submission {
  std::string name;
  std::string type;
  Destination destination;
  std::variant<Order, OperatorJob, NotebookObjects> what;
  /// It is set for a notebook.
  std::string owner;
  /// What the user should know, such as which way was chosen.
  std::vector<std::string> notes;
  /// A session has them in its options instead.
  Companions beside;
};

/// Whether a document is a session file, rather than a manifest or one of Submarine's specs.
bool is_session_file(const Node& document);
/// A session file as an order. Throws `InputError`.
Order order_for(const Node& document, const std::string& file, const SubmitOptions& options);

/// It takes a manifest, one of Submarine's specs or a session file. Throws `InputError` for a mistake in it.
Task<Submission> prepare(Node document, std::string file, SubmitOptions options, ChooseDestination choose);
/// The same for each job in a file. Its `InputError` has a line for every mistake that it has found.
Task<std::vector<Submission>> prepare_all(JobFile sorted, std::string file, SubmitOptions options,
                                          ChooseDestination choose);
Task<Submission> prepare(Script script, SubmitOptions options, ChooseDestination choose);

/// The standing objects that it would create, as YAML documents. It gives nothing for a session.
std::string describe_objects(const Submission& submission);

/// Returns the job once the cluster has it. A session is detached, and gives null.
/// The job must not outlive the submission's client.
Task<std::unique_ptr<ClusterJob>> submit(Submission submission, DetachOptions detaching, kube::Notice notice);

/// The answer to `question`. A dry run waits only briefly for it, and goes on without one.
template <class T>
Task<std::optional<T>> ask_unless_dry(bool dry_run, Task<T> question) {
  try {
    co_return co_await with_timeout(dry_run ? std::chrono::seconds(3) : Duration::max(), std::move(question));
  } catch (const Error&) {
    if (!dry_run) throw;
  }
  co_return std::nullopt;
}

}  // namespace muster
