# The released command line. Each entry of `commands` has:
#   command   the words that name it
#   operands  each list of positionals that it takes; the first is used with the flags
#   open      true if it does not refuse spare positionals
#   with      words that make it end straight after parsing, where it would otherwise go on
#   flags     lists of flags. A switch is its spellings alone. A flag with a value is its spellings and a sample
#             value, or a list of all its choices. A last spelling of ... means that it may be repeated.
# Nothing named "absent" exists, and no cluster is configured.
shared:
  - &cluster [-n --namespace: team, --context: absent, --kubeconfig: /dev/null, -v --verbose]
  - &place [*cluster, --local]
  - &exec-via [--exec-via: [websocket, kubectl]]
  - &type [-T --type: [tfjob, pytorchjob, mpijob, sparkjob, notebook, mars, session]]
  - &log-view
    - -o --output: [text, json]
    - --only --role ...: worker,store-*
    - --mute ...: store
    - --grep: a|b
    - --exclude: c+
    - --color: [auto, always, never]
    - --timestamps
  - &image [--coordinator-image: example/muster, --coordinator-pull-secret ...: registry]
  - &detach [*image, -d --detach, --record-ttl: 1d]
  - &session
    - [*exec-via, *log-view]
    - [--lease: 5m, --keep-on-failure: 90s, --identity: mine, --node-address: 192.0.2.1, --lifeline: "0"]
    - [--dry-run, --take-over, --no-save]
  - &job
    - [*place, *detach, *session]
    - [--via: [auto, operator, session], --name: demo, --stand-in ...: data=., --timeout: 1m]
  - &notebooks
    - [--python: python3, --storage: 1Gi, --storage-class: fast, --claim: home, --host: example.test]
    - [--route: [auto, traefik, ingress, none], --entry-point: web, --ingress-class: nginx]
  - &verb [*cluster, -o --output: [json, yaml, wide, name]]
  - &waiting [--no-wait, --timeout: 1m]
  - &everywhere [*place, *type, -A --all-namespaces]
  - &instance [--instance_id: one]

commands:
  - {command: up, operands: [absent.yaml], flags: [*place, *detach, *session, --name: demo, --timeout: 1m]}
  - {command: coordinate, flags: [-o --output: [text, json]]}
  - command: submit
    operands: [absent.yaml]
    flags: [*job, *notebooks, -f --follow, --update, --git-image: example/git]
  - command: run
    operands: [absent.py, absent.py one two, "absent.py -- --epochs 3"]
    open: true
    flags:
      - *job
      - [--framework: [pytorch, tensorflow, mpi], --image: example/train, --python: python3]
      - [--workers: "2", --master: ["0", "1"], --ps: "0", --procs: "1", --restarts: "3"]
      - [--pull-policy: [Always, IfNotPresent, Never], --cpu: 500m, --memory: 1Gi, --gpus: "1", --shm: 1Gi]
      - [--resources ...: "worker:cpu=1", -e --env ...: A=b, --volume ...: "data:/data:ro", --collect ...: out]
  - {command: run, operands: [.], with: --main absent.py}
  - command: list
    flags: [*everywhere, -o --output: [json, yaml, wide, name], --status: failed, -w --watch, --ended]
  - {command: top, operands: [job, "", jobs, node, nodes], flags: [*everywhere, -o --output: [json, yaml]]}
  - {command: prune, flags: [*everywhere, -s --older-than: 1d, --dry-run]}
  - {command: get, operands: [demo], flags: [*place, *type, -o --output: [json, yaml, wide]]}
  - command: logs
    operands: [demo]
    flags: [*place, *type, *log-view, -f --follow, --tail: "5", --since: 1h, --chief, --link]
  - {command: delete, operands: [demo, demo other third], open: true, flags: [*place, *type]}
  - {command: scale, operands: [demo/worker 3], flags: *place}
  - command: exec
    operands: [demo/worker true, "demo -- ls -l", "demo -it -- sh"]
    open: true
    flags: [*place, *exec-via, -i --stdin, -t --tty]
  - {command: cp, operands: ["demo/worker-0:out results", ". demo:in"], open: true, flags: [*place, *exec-via]}
  - command: forward
    operands: ["demo/store 8080:http", "demo :8000 9000"]
    open: true
    flags: [*place, --address: 127.0.0.1]
  - {command: doctor, flags: [*cluster, -o --output: [json, yaml], --role]}
  - {command: gc, flags: [--older-than: 12h, --dry-run]}
  - {command: completion, operands: [bash, zsh, fish]}
  - command: serve
    with: --users absent.yaml
    flags:
      - [*place, *image, *notebooks, --address: 127.0.0.1, --port: "0", --allow-host ...: example.test]
      - [--tls-cert: absent.crt, --tls-key: absent.key, --git-image: example/git, --timeout: 1m]

  - command: notebook create
    operands: [mine]
    with: --image example/notebook
    flags:
      - [*verb, *notebooks, *waiting, --dry-run, --via: [auto, operator, statefulset]]
      - [--owner: me, --cpu: "1", --memory: 1Gi, --gpus: "1", -e --env ...: A=b]
  - {command: notebook create, operands: [mine], with: --environment vision}
  - {command: notebook create, operands: [mine, ""], with: --file absent.yaml}
  - {command: notebook list, flags: [*verb, --owner: me, -A --all-namespaces]}
  - {command: notebook get, operands: [mine], flags: *verb}
  - {command: notebook token, operands: [mine], flags: *verb}
  - {command: notebook stop, operands: [mine], flags: [*verb, *waiting]}
  - {command: notebook start, operands: [mine], flags: [*verb, *waiting]}
  - {command: notebook delete, operands: [mine], flags: [*verb, --delete-workspace]}

  - command: environment create
    operands: [vision]
    with: --image example/notebook
    flags:
      - [*verb, --dry-run, --update, --description: text]
      - [--pip ...: pillow, --conda ...: numpy, --channel ...: conda-forge]
  - {command: environment create, operands: [vision, ""], with: --file absent.yaml}
  - {command: environment list, flags: *verb}
  - {command: environment get, operands: [vision], flags: *verb}
  - {command: environment delete, operands: [vision], flags: *verb}

  - {command: mars, with: --config-file absent.yaml, flags: [*place, *detach, *session, --cupid]}
  # The positional is an empty JSON object in base64, and the flags are the deployer's keys.
  - command: mars
    operands: [e30=, "", --worker_num 2]
    with: --dry-run
    flags:
      - [--name: demo, --engine: [mars, xorbits], --python: python3, --service-type: NodePort, --timeout: 1m]
      - [--image: mars, --image-registry: example.test, --image-tag: "1", --with-notebook]
      - [--scheduler-num: "1", --worker-num: "2", --web-num: "1", --min-worker-num: "1"]
      - [--worker-cache-mem: 1G, --worker-disk-num: "1", --worker-disk-size: 1G, --worker-spill-paths: /spill]
      - [--extra-env ...: A=b, --extra-modules: "a,b", --extra-volumes: "[]", --pre-stop-command: "true"]
      - [--node-blacklist: node-a, --instance-idle-timeout: "60", --coordinator-command: "true", --with-graphscope]
      - [--log-level: info, --log-format: "%(message)s", --log-conf: logging.conf]
      - [--scheduler-cpu: "1", --scheduler-mem: 1G, --scheduler-extra-env ...: A=b]
      - [--worker-cpu: "1", --worker-mem: 4G, --worker-extra-env ...: A=b]
      - [--web-cpu: "1", --web-mem: 1G, --web-extra-env ...: A=b]
      - [--notebook-cpu: "1", --notebook-mem: 1G, --notebook-extra-env ...: A=b]
      - [--coordinator-cpu: "1", --coordinator-mem: 1G, --coordinator-extra-env ...: A=b]

  - command: graphscope
    operands: ["", python3 -m gscoordinator]
    with: --config-file absent.yaml
    flags: [*place, *session, --graphscope-home: ., --python: python3, --engine-port: "7201", --no-zetcd]
  # The value is {"session": {"instance_id": "one"}} in base64.
  - command: graphscope
    with: --graphscope-home . --dry-run --config eyJzZXNzaW9uIjogeyJpbnN0YW5jZV9pZCI6ICJvbmUifX0=
  # These are the flags of GraphScope 0.13's coordinator.
  - command: graphscope
    with: --graphscope-home . --dry-run --instance_id one
    flags:
      - [--cluster_type: k8s, --port: "63800", --log_level: info, --num_workers: "2", --preemptive: "false"]
      - [--hosts: localhost, --vineyard_socket: "", --vineyard_shared_mem: 128Mi, --etcd_addrs: None]
      - [--etcd_listening_client_port: "2379", --etcd_listening_peer_port: "2380"]
      - [--k8s_namespace: team, --k8s_service_type: [NodePort, LoadBalancer, ClusterIP]]
      - [--k8s_coordinator_name: coordinator, --k8s_coordinator_service_name: coordinator]
      - [--k8s_gs_image: example/gs, --k8s_etcd_image: example/etcd, --k8s_dataset_image: example/data]
      - [--mount_dataset: /dataset, --k8s_image_pull_policy: Always, --k8s_image_pull_secrets: registry]
      - [--k8s_etcd_num_pods: "1", --k8s_etcd_cpu: "1", --k8s_etcd_mem: 256Mi]
      - [--k8s_vineyard_daemonset: None, --k8s_vineyard_cpu: "1", --k8s_vineyard_mem: 256Mi]
      - [--k8s_engine_cpu: "1", --k8s_engine_mem: 1Gi, --k8s_volumes: "{}", --k8s_with_mars: "true"]
      - [--k8s_mars_worker_cpu: "1", --k8s_mars_worker_mem: 1Gi]
      - [--k8s_mars_scheduler_cpu: "1", --k8s_mars_scheduler_mem: 1Gi]
      - [--timeout_seconds: "60", --dangling_timeout_seconds: "-1"]
      - [--waiting_for_delete: "false", --k8s_delete_namespace: "false"]
  - {command: graphscope info, flags: *instance}
  - {command: graphscope engine, flags: *instance}
  - {command: graphscope heartbeat, flags: *instance}
  - {command: graphscope workspace, operands: [session-1], open: true, flags: *instance}
  - {command: graphscope distribute, operands: [absent.so], open: true, flags: *instance}
  - command: graphscope open-gremlin
    operands: [7 absent.json]
    open: true
    flags: [*instance, --param ...: a=b, --cypher]
  - {command: graphscope close-gremlin, operands: ["7"], open: true, flags: *instance}
  - {command: graphscope open-learning, operands: [7 absent.json absent.json], open: true, flags: *instance}
  - {command: graphscope close-learning, operands: ["7"], open: true, flags: *instance}
  - {command: graphscope stop, flags: [*instance, --dangling]}
  - {command: graphscope prestop, flags: *instance}
