# A session file, whose two replicas each write a file that can be downloaded when it has ended.
name: results
roles:
  worker:
    image: python:3.12
    replicas: 2
    workdir: "{{workspace}}"
    command: [sh, -c, "echo hello from {{index}} | tee greeting.txt"]
    collect: [greeting.txt]
until: worker
