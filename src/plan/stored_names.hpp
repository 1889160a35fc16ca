#pragma once

// The names under which a plan is stored. They are a stored format, so none may change. Version 1 goes by the order of
// the fields and enumerators, so new ones come last.

#include "muster/plan.hpp"
#include "plan/fields.hpp"

namespace muster {

template <>
struct fields::Own<Value> {
  static Json write(const Value& value);
  static void read(Field from, Value& value);
};

BOOST_DESCRIBE_ENUM(Reference::Kind, session, index, replicas, host, hosts, port, address, addresses, volume, workspace,
                    variable, restarts, ready, reruns)
BOOST_DESCRIBE_ENUM(Probe::Kind, tcp, http, exec, log)
BOOST_DESCRIBE_ENUM(Restart::When, never, on_failure, always, on_signal)
BOOST_DESCRIBE_ENUM(StoredValue::Kind, secret, config_map, value_from)
BOOST_DESCRIBE_ENUM(Volume::Kind, scratch, memory, host_path, claim, config_map, secret)
BOOST_DESCRIBE_ENUM(Transfer::Choice, all, unignored, project)
BOOST_DESCRIBE_ENUM(RoleSpec::Sequel, fail, rerun, free_rerun)
BOOST_DESCRIBE_ENUM(TaskSpec::Place, coordinator, each, mpi)

MUSTER_FIELDS(Reference, kind, target, replica, name, offset)
MUSTER_FIELDS(Probe, kind, port, path, command, text)
MUSTER_FIELDS(Restart, when, limit, backoff, group, group_name, in_place, shares_limit, counts_disruptions,
              free_statuses, final_statuses, fatal_statuses)
MUSTER_FIELDS(Stop, signal, grace)
MUSTER_FIELDS(Resources, requests, limits)
MUSTER_FIELDS(StoredValue, kind, object, key)
MUSTER_FIELDS(Container, name, image, command, env, stored_env, workdir, resources, pull_policy, args, private_env)
MUSTER_FIELDS(Volume, name, kind, source, path, size, read_only, local, files, mode)
MUSTER_FIELDS(Transfer, local, remote, choice, left_out)
MUSTER_FIELDS(Exposure, type, name, ports, annotations, labels, per_replica, unready)
MUSTER_FIELDS(PodOptions, prefix, labels, annotations, node_selector, exclude_nodes, pull_secrets, service_account,
              tolerations, overlay, run_as_user, together, spread, name, first_number, replica_labels,
              replica_annotations, uid_key, labels_of_first)
MUSTER_FIELDS(RoleSpec, name, replicas, main, after, ports, ready, min_ready, restart, stop, init, sidecars, volumes,
              files, collect, expose, pod, hosts, remote_shell, finish_within, setup, parallelism, tolerated_failures,
              after_success, on_failure, on_fatal_status)
MUSTER_FIELDS(MpiOptions, slots, beside_coordinator, mpirun, args)
MUSTER_FIELDS(TaskSpec, name, place, role, command, env, workdir, after, ports, ready, restart, stop, mpi, container,
              expose, optional)
MUSTER_FIELDS(Goal, names, count)
MUSTER_FIELDS(Plan, name, roles, tasks, until, labels, annotations, origins, ready_after, deadline, restart_limit, type,
              stall, arguments, queue, min_available, min_resources, suspended, until_any, counts_late_failures, goals,
              reruns, reruns_in_place, makes_own_service)

}  // namespace muster
