# Every key that a detached session can have, with a value other than its default. It is not meant to run.
name: full
until: solve
ready_after: [prepare]
deadline: 2h
restart_limit: 11
labels: {team: vision}
annotations: {example.com/note: "für alle"}
roles:
  store:
    replicas: 3
    min_ready: 2
    image: example/store:1
    pull_policy: Always
    container_name: server
    command: [serve, "--port={{port.http}}", "{{session}}-{{index}}/{{replicas}}", "{{restarts}}", "{{'{{'}}"]
    workdir: "{{volume.scratch}}/work"
    env:
      PLAIN: "010"
      SELF: "{{host}} {{address.http}} {{workspace}}"
      LATE: "{{env.POD_IP}}"
      FROM_SECRET: {secret: credentials, key: user}
      FROM_MAP: {config_map: settings, key: mode}
      POD_IP: {field: status.podIP}
    resources:
      requests: {cpu: 250m, memory: 128Mi}
      limits: {cpu: "2", memory: 1Gi, gpu: 1}
    ports: {http: 8000, admin: 8001}
    ready: {http: {port: http, path: /healthz}}
    restart: {policy: on-failure, limit: 5, backoff: 3s, group: all}
    stop: {signal: INT, grace: 42s}
    init:
      fetch:
        image: example/fetch:2
        command: [fetch, "{{volume.data}}"]
        env: {DEPTH: "1"}
        workdir: /fetch
        resources: {cpu: 100m}
        pull_policy: Never
    sidecars:
      proxy: {image: example/proxy:3, args: [--listen, "{{port.admin}}"], pull_policy: IfNotPresent}
      metrics: {image: example/metrics:4, args: []}
    volumes:
      scratch: {path: /scratch, size: 10Gi}
      shm: {path: /dev/shm, memory: true, size: 1Gi}
      node: {path: /node, host_path: /srv/node}
      data: {path: /data, claim: datasets, read_only: true, local: /srv/sample}
      settings: {path: /settings, config_map: settings}
      credentials: {path: /credentials, secret: credentials}
    files: [greet.sh, {from: data, to: "{{volume.scratch}}/input"}]
    expose:
      - type: NodePort
        name: front
        ports: [http]
        annotations: {example.com/balance: round-robin}
        labels: {tier: front}
      - {type: Headless, name: peers, per_replica: true}
      - {type: LoadBalancer, name: outside, ports: [admin], unready: true}
    pod_prefix: full-shard
    labels: {part: store}
    annotations: {example.com/scrape: "true"}
    node_selector: {disk: ssd}
    exclude_nodes: [node-a, node-b]
    pull_secrets: [registry]
    service_account: storage
    tolerations: [{key: dedicated, operator: Equal, value: store, effect: NoExecute, tolerationSeconds: 30}]
    pod: {priorityClassName: high}
    run_as_user: 1234
    finish_within: 90s
  worker:
    replicas: 2
    image: example/worker:5
    after: [store]
    env:
      ONE: "{{store.host}} {{store-1.address.http}}"
      ALL: "{{store.hosts}} {{store.addresses.http}} {{store.replicas}}"
      READY: "{{store.ready.count}} {{store.ready.pods}} {{store.ready.ips}}"
    ports: {rpc: 7000}
    ready: {exec: [test, -e, "{{workspace}}"]}
    restart: {policy: on-signal, group: true}
  launcher:
    image: example/launcher:6
    args: [--verbose]
    hosts: [worker]
    remote_shell: true
    restart: always
    ports: {ssh: 2222}
    ready: {tcp: ssh}
tasks:
  prepare:
    command: [prepare, "{{store.address.http}}"]
    after: [store]
    ready: {log: prepared}
  watch:
    each: store
    container: proxy
    command: [watch, "{{port.view}}"]
    env: {EVERY: 5s}
    workdir: /watch
    ports: {view: 9000}
    ready: {tcp: view}
    restart: {policy: on-failure, limit: 7, backoff: 250ms, group: watchers}
    stop: {signal: USR1, grace: 1s}
    expose: ClusterIP
    optional: true
  solve:
    mpi: {role: worker, slots: 4, launcher: coordinator, mpirun: /opt/mpi/bin/mpirun, args: [--mca, btl, "tcp,self"]}
    command: [solve]
    after: [prepare]
