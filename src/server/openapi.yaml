openapi: "3.0.3"
info:
  title: muster
  version: "1"
  description: >-
    muster's own routes are under /v1, and Submarine's under /api/v1. Later releases may add routes and fields.
security: [{token: []}]
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    namespace: {name: namespace, in: path, required: true, schema: {type: string}, description: "With --local, a dash"}
    name: {name: name, in: path, required: true, schema: {type: string}}
    id: {name: id, in: path, required: true, schema: {type: string}}
    place: {name: namespace, in: query, schema: {type: string}}
    type: {name: type, in: query, schema: {type: string, enum: [JOB_TYPES]}}  # The server fills these in.
    run: {name: run, in: query, schema: {type: string}, description: "An earlier run, by the `run` that …/runs gives"}
    status: {name: status, in: query, schema: {type: string}, description: In any case}
    tail: {name: tail, in: query, schema: {type: integer, minimum: 0}, description: Only this many last lines of each source}
  schemas:
    Texts: {type: object, additionalProperties: {type: string}}
    Names: {type: array, items: {type: string}}
    Job:
      type: object
      required: [name, namespace, phase]
      properties:
        name: {type: string}
        namespace: {type: string}
        type: {type: string}
        via: {type: string}
        phase: {type: string}
        reason: {type: string}
        code: {type: string, description: The cause behind the reason as a stable word}
        ready: {type: integer}
        replicas: {type: integer}
        started: {type: string}
        ended: {type: string}
        duration: {type: integer, description: Seconds}
        chief: {type: string}
        node: {type: string}
        gpus_requested: {type: integer}
        gpus_allocated: {type: integer}
        owner: {type: string}
        run: {type: string, description: It tells the runs of one name apart}
        url: {type: string}
        members: {type: array, items: {type: object}}
        events: {type: array, items: {type: object}}
        outcome: {type: object}
    Envelope:
      type: object
      required: [status, code, success, message, result, attributes]
      properties:
        status: {type: string}
        code: {type: integer}
        success: {type: boolean}
        message: {type: string, nullable: true}
        result: {nullable: true}
        attributes: {type: object}
    Environment:
      type: object
      properties:
        name: {type: string}
        image: {type: string}
        dockerImage: {type: string}
        description: {type: string}
        kernelSpec:
          type: object
          properties:
            name: {type: string}
            channels: {$ref: "#/components/schemas/Names"}
            condaDependencies: {$ref: "#/components/schemas/Names"}
            pipDependencies: {$ref: "#/components/schemas/Names"}
    Experiment:
      type: object
      required: [meta, spec]
      properties:
        meta:
          type: object
          required: [name, framework]
          properties:
            name: {type: string}
            namespace: {type: string}
            framework: {type: string, enum: [TensorFlow, PyTorch, tensorflow, pytorch]}
            cmd: {type: string}
            envVars: {$ref: "#/components/schemas/Texts"}
        environment: {$ref: "#/components/schemas/Environment"}
        spec:
          type: object
          description: By role
          additionalProperties:
            type: object
            properties:
              replicas: {type: integer, minimum: 0}
              resources: {type: string}
              image: {type: string}
              cmd: {type: string}
              envVars: {$ref: "#/components/schemas/Texts"}
        code: {type: object, properties: {syncMode: {type: string, enum: [git]}, url: {type: string}}}
    Notebook:
      type: object
      required: [meta, environment]
      properties:
        meta:
          type: object
          required: [name]
          properties: {name: {type: string}, namespace: {type: string}, ownerId: {type: string}}
        environment: {$ref: "#/components/schemas/Environment"}
        spec: {type: object, properties: {envVars: {$ref: "#/components/schemas/Texts"}, resources: {type: string}}}
    Command:
      type: object
      required: [name, image]
      properties:
        name: {type: string}
        image: {type: string}
        framework: {type: string, enum: [pytorch, tensorflow, jax, mpi]}
        command: {type: string, description: "A shell command, or beside a script its arguments"}
        script: {type: string, description: "The text of a Python script, up to 100 kB"}
        workers: {type: integer, minimum: 1}
        procs: {type: integer, minimum: 1}
        restarts: {type: integer, minimum: 0}
        cpu: {type: string}
        memory: {type: string}
        gpus: {type: string}
        env: {$ref: "#/components/schemas/Names"}
  requestBodies:
    File:
      required: true
      content: {application/json: {schema: {type: object}}, application/yaml: {schema: {type: object}}}
    Experiment:
      required: true
      content: {application/json: &experiment {schema: {$ref: "#/components/schemas/Experiment"}}, application/yaml: *experiment}
    Notebook:
      required: true
      content: {application/json: &notebook {schema: {$ref: "#/components/schemas/Notebook"}}, application/yaml: *notebook}
    Environment:
      required: true
      content: {application/json: &environment {schema: {$ref: "#/components/schemas/Environment"}}, application/yaml: *environment}
  responses:
    Refusal:
      description: >-
        400 for bad input, 401 without a valid token, 403 for what the user may not do, 404, 409 for a name in use, and
        502 when the cluster has failed
      content:
        application/json: {schema: {type: object, required: [error], properties: {error: {type: string}}}}
    Job: {description: The job, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
    Envelope:
      description: The result, or a message with the same statuses as muster's own refusals
      content: {application/json: {schema: {$ref: "#/components/schemas/Envelope"}}}
    Lines:
      description: One JSON object a line. The last has the type `end`, or `error` with an `error`
      content: {application/x-ndjson: {}}
    Object: {description: What the summary says, content: {application/json: {schema: {type: object}}}}
    Objects: {description: What the summary says, content: {application/json: {schema: {type: array, items: {type: object}}}}}
    Text: {description: Text, content: {text/plain: {}}}
paths:
  /healthz:
    get:
      summary: The server answers
      security: []
      responses: &text {"200": {$ref: "#/components/responses/Text"}, default: &refusal {$ref: "#/components/responses/Refusal"}}
  /readyz:
    get: {summary: It reaches the cluster, security: [], responses: *text}
  /metrics:
    get: {summary: Metrics for Prometheus, responses: *text}
  /v1/me:
    get:
      summary: The token's user
      responses:
        "200": {description: "`name`, `namespaces`, `admin` and `local`", content: {application/json: {schema: {type: object}}}}
        default: *refusal
  /v1/events:
    get:
      summary: 'Streams {"type": "jobs", "jobs": […]}, at once and after each change'
      responses: &lines {"200": {$ref: "#/components/responses/Lines"}, default: *refusal}
  /v1/jobs:
    get:
      summary: The jobs, sessions and notebooks in the user's namespaces
      parameters:
        - &place {$ref: "#/components/parameters/place"}
        - &type {$ref: "#/components/parameters/type"}
        - &status {$ref: "#/components/parameters/status"}
      responses:
        "200": {description: The jobs, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Job"}}}}}
        default: *refusal
    post:
      summary: Submits a manifest, a Submarine spec or a session file
      parameters: &submitting
        - *place
        - {name: name, in: query, schema: {type: string}, description: In place of the file's own}
        - {name: via, in: query, schema: {type: string, enum: [auto, operator, session]}}
        - {name: keep_results, in: query, schema: {type: string}, description: How long a session holds its results and its whole log}
        - {name: store, in: query, schema: {type: string}, description: A claim on which it stores them instead}
        - {name: storage, in: query, schema: {type: string}, description: "The size of a notebook's workspace, or none"}
      requestBody: {$ref: "#/components/requestBodies/File"}
      responses: &job {"200": {$ref: "#/components/responses/Job"}, default: *refusal}
  /v1/checks:
    post:
      summary: >-
        Checks what could be submitted, and makes nothing. It gives `mistakes`, each with a `message` and perhaps a `line`,
        `warnings` of what the cluster would refuse, and `notes`
      parameters: *submitting
      requestBody: {$ref: "#/components/requestBodies/File"}
      responses: &object {"200": {$ref: "#/components/responses/Object"}, default: *refusal}
  /v1/manifests:
    post:
      summary: Gives the `manifest` that runs a command or a script, and makes nothing
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}}
      responses: *object
  /v1/examples:
    get:
      summary: An example of each `kind`, as `text`
      responses: &objects {"200": {$ref: "#/components/responses/Objects"}, default: *refusal}
  /v1/jobs/{namespace}/{name}:
    parameters: [&namespace {$ref: "#/components/parameters/namespace"}, &name {$ref: "#/components/parameters/name"}, *type]
    get:
      summary: One job, with its members and events
      parameters:
        - &run {$ref: "#/components/parameters/run"}
        - {name: recent, in: query, schema: {type: boolean}, description: An answer that is up to two seconds old will do}
      responses: *job
    delete:
      summary: Removes it, and answers once it is gone
      parameters: [{name: workspace, in: query, schema: {type: boolean}, description: A notebook's files too}]
      responses: *job
  /v1/jobs/{namespace}/{name}/logs:
    get:
      summary: Streams its lines, with `source`, `line`, `time`, and `redraws` on one that replaces its stream's last line
      parameters:
        - *namespace
        - *name
        - *type
        - *run
        - &tail {$ref: "#/components/parameters/tail"}
        - {name: follow, in: query, schema: {type: boolean}}
        - &source {name: source, in: query, schema: {type: string}, description: "A role, replica or glob"}
      responses: *lines
  /v1/jobs/{namespace}/{name}/logs.txt:
    get: {summary: Its lines as a file of text, parameters: [*namespace, *name, *type, *run, *tail, *source], responses: *text}
  /v1/jobs/{namespace}/{name}/runs:
    get: {summary: "Its latest run, and then the earlier ones that are kept", parameters: [*namespace, *name, *type], responses: *objects}
  /v1/jobs/{namespace}/{name}/spec:
    get:
      summary: Its `spec` as YAML, with secrets hidden
      parameters: &one_run [*namespace, *name, *type, *run]
      responses: *object
  /v1/jobs/{namespace}/{name}/timeline:
    get:
      summary: Its `moments` in order of time, and a `problem` if some may be missing
      parameters: *one_run
      responses: *object
  /v1/jobs/{namespace}/{name}/usage:
    get:
      summary: The `samples` of what its replicas use, each with `time` and `replicas`, and a `problem` if the last look has failed
      parameters: [*namespace, *name, *type, {name: after, in: query, schema: {type: string}, description: The time of a sample}]
      responses: *object
  /v1/jobs/{namespace}/{name}/silence:
    get: {summary: "By member, the seconds since its program last wrote", parameters: [*namespace, *name, *type], responses: *object}
  /v1/jobs/{namespace}/{name}/stacks:
    get:
      summary: The `groups` of processes with equal stacks, and by replica the `problems` in looking
      parameters: [*namespace, *name, *type]
      responses: *object
  /v1/jobs/{namespace}/{name}/results:
    get:
      summary: The results that it holds or has stored, which stay where they are
      parameters: *one_run
      responses:
        "200": {description: A tar file, content: {application/x-tar: {}}}
        default: *refusal
  /v1/workspaces:
    get:
      summary: The user's workspaces, each with its notebook's `namespace`, `name` and `owner`, its `size`, and `in_use`
      parameters: [*place]
      responses: *objects
  /v1/workspaces/{namespace}/{name}:
    delete: {summary: Erases the workspace of a notebook that is gone, parameters: [*namespace, *name], responses: *object}
  /v1/notebooks/{namespace}/{name}:
    get:
      summary: >-
        Its workspace's `folder` and `claim`, with `has_own_claim`, and its addresses `route` and `through_server`, which may be empty
      parameters: [*namespace, *name]
      responses: *object
  /v1/notebooks/{namespace}/{name}/start:
    post: {summary: Starts a stopped notebook, parameters: [*namespace, *name], responses: *job}
  /v1/notebooks/{namespace}/{name}/stop:
    post: {summary: "Removes its pod, and keeps the rest", parameters: [*namespace, *name], responses: *job}
  /v1/notebooks/{namespace}/{name}/token:
    get:
      summary: Its token
      parameters: [*namespace, *name]
      responses:
        "200": {description: "`token`", content: {application/json: {schema: {type: object}}}}
        default: *refusal
  /api/v1/experiment/ping:
    get:
      summary: Gives Pong
      responses: &envelope {"200": {$ref: "#/components/responses/Envelope"}, default: {$ref: "#/components/responses/Envelope"}}
  /api/v1/experiment:
    get: {summary: The TFJobs and PyTorchJobs, parameters: [*status], responses: *envelope}
    post: {summary: Submits one, requestBody: {$ref: "#/components/requestBodies/Experiment"}, responses: *envelope}
  /api/v1/experiment/logs:
    get: {summary: The pods of each experiment, parameters: [*status], responses: *envelope}
  /api/v1/experiment/logs/{id}:
    get:
      summary: Its lines, the last 10,000 of each pod unless `tail` is given
      parameters: [&id {$ref: "#/components/parameters/id"}, *tail]
      responses: *envelope
  /api/v1/experiment/{id}:
    parameters: [*id]
    get: {summary: One experiment, responses: *envelope}
    patch:
      summary: Gives it a new spec; a session starts anew
      requestBody: {$ref: "#/components/requestBodies/Experiment"}
      responses: *envelope
    delete: {summary: Removes it, responses: *envelope}
  /api/v1/notebook/ping:
    get: {summary: Gives Pong, responses: *envelope}
  /api/v1/notebook:
    get:
      summary: The user's notebooks
      parameters: [{name: id, in: query, schema: {type: string}, description: Only this owner's}]
      responses: *envelope
    post: {summary: Creates one, requestBody: {$ref: "#/components/requestBodies/Notebook"}, responses: *envelope}
  /api/v1/notebook/{id}:
    parameters: [*id]
    get: {summary: One notebook, responses: *envelope}
    delete: {summary: Removes it and its route, responses: *envelope}
  /api/v1/environment:
    parameters: [*place]
    get: {summary: The stored environments, responses: *envelope}
    post: {summary: Stores one, requestBody: {$ref: "#/components/requestBodies/Environment"}, responses: *envelope}
  /api/v1/environment/{name}:
    parameters: [*name, *place]
    get: {summary: One environment, responses: *envelope}
    patch: {summary: Replaces it, requestBody: {$ref: "#/components/requestBodies/Environment"}, responses: *envelope}
    delete: {summary: Removes it, responses: *envelope}
