# A web server, and three workers that fetch from it. It runs as it is with --local, and on a cluster.
name: hello
roles:
  store:
    image: python:3.12-slim
    command: [python3, -m, http.server, "{{port.http}}", --directory, "{{workspace}}"]
    ports: {http: 8000}
    ready: {tcp: http}
  worker:
    replicas: 3
    image: python:3.12-slim
    after: [store]
    env: {STORE: "{{store.address.http}}"}
tasks:
  fetch:
    each: worker
    command:
      - python3
      - -c
      - |
        import http.client, os
        store = http.client.HTTPConnection(os.environ["STORE"])
        store.request("GET", "/")
        print("worker", os.environ["MUSTER_INDEX"], "got", store.getresponse().status, "from the store")
until: fetch
