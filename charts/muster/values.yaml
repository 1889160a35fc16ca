# From docker/Dockerfile. It serves the server and its detached coordinators, so each namespace must be able to pull it.
image: ""
imagePullSecrets: []

server:
  enabled: true
  replicas: 1
  # As in docs/server.md. Or name a Secret that has such a file as users.yaml.
  users: []
  usersSecret: ""
  # Where the server may act. Users need to be given these too.
  namespaces: []
  # Allows users' pods, or the GraphScope coordinator, in the release's own namespace, where they can act as the server.
  shareNamespace: false
  # In all namespaces instead. A user with "*" may then submit into any but the server's own.
  clusterWide: false
  # Names that it answers to, besides its Service's.
  hosts: []
  # A Secret of the type kubernetes.io/tls.
  tlsSecret: ""
  # More flags for `muster serve`, such as --storage-class=fast or --notebook-domain=notebooks.example.
  args: []
  service: {type: ClusterIP, port: 8080}
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}

graphscope:
  enabled: false
  # From docker/graphscope.Dockerfile.
  image: ""
  runAsUser: 1001
  # GraphScope 0.29's own configuration. The instance's id, namespace and Deployment are filled in.
  config: {}
  # More flags for `muster graphscope`.
  args: []
  service: {type: ClusterIP, port: 63800}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
