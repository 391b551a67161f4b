samerun: 2
defaults: 2
process:
  zone: Asia/Tokyo
  hash_seed: "1"
  commands:
    policy: '*policy.py*'
  folders:
    working: /srv/shop/src
    home: /home/desk
    temporary: /tmp
run: run-2
time: '2026-12-29T12:00:00Z'
labels:
  order: "4711"
outcome:
  failed: true
  ingress:
    took: 0.0
    request:
      url: http://agent.test/chat
      method: POST
      body: second
    response:
      status: 500
      at: 0.0
  kept: failed
  earlier:
  - took: 0.0
    request:
      url: http://agent.test/chat
      method: POST
      body: first
    response:
      status: 200
      at: 0.0
  missing_turns: 1
  missing_shared: 2
  packs:
  - name: pack-1
    at: -3.0
    steps:
    - 1
    - 4
  - name: part-2
    at: 0.0
    steps:
    - 1
    is_part: true
  uncaptured:
  - kind: bypass
    what: db.test:5432
    by: tool
workspace:
  path: /srv/shop
  entries:
  - path: .
    kind: folder
    mode: 493
    time: 1.5
  - path: a.py
    kind: committed
    time: 2.0
  - path: n%C3%B6tes
    text: |
      to do
  - path: logo
    base64: /wA=
  - path: latest
    kind: link
    mode: 511
    text: a.py
  - path: .env
    kind: borrowed-file
  - path: .venv
    kind: borrowed-folder
    mode: 493
  git:
    commit: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    branch: refs/heads/main
    refs:
      refs/heads/main: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    index:
    - entry:
        path: a.py
        mode: 33188
        text: |
          pass
      stage: 2
    settings:
    - - init.defaultbranch
      - main
    exclude: |
      *.log
    folders:
    - hooks
  started_in: src
calls:
- at: 0.0
  took: 0.0
  request:
    method: GET
    url: https://orders.test/4711
  response:
    status: 200
    at: 0.0
    headers:
      content-encoding: gzip
    coded:
      base64: H4sIAAAAAAACA6uuBQBDv6ajAgAAAA==
    body: '{}'
  turn: 1
- at: 1.0
  took: 0.0
  request:
    method: POST
    url: stdio://policy/run
    headers:
      content-type: application/json
    json:
      arguments:
      - policy.py
  response:
    status: 200
    at: 0.0
    headers:
      content-type: text/event-stream
    body: |+
      data: {"exit":0}

- took: 0.0
  request:
    method: GET
    url: https://settings.test/
  response:
    status: 204
    at: 0.0
  shared: process
- at: 1.5
  took: 0.0
  request:
    method: GET
    url: https://orders.test/4712
  response:
    status: 404
    at: 0.0
  shared: overlap
...
