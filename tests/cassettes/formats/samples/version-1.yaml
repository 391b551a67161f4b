samerun: 1
run: run-1
time: '2026-12-25T12:00:00Z'
labels:
  claim: CLM-1
  n: '010'
parent:
  run: run-0
  step: 2
outcome:
  exit_code: 1
  failed: true
  inexact: two runs were in flight
  lost: 1
  ingress:
    took: 0.0
    request:
      url: http://agent.test/run
      method: POST
    response:
      status: 500
      at: 0.0
calls:
- at: 0.5
  took: 0.25
  request:
    method: POST
    url: https://model.test/v1/messages
    headers:
      content-type: application/json
    json:
      a:
      - 'no'
      - 1.5
      - null
  response:
    status: 200
    reason: OK
    at: 0.1
    headers:
    - - X-A
      - "1"
    - - X-A
      - é
    stream:
    - at: 0.1
      body: |+
        data: 1

    - at: 0.2
      body: |+
        data: 2

- at: 1.0
  took: 0.0
  request:
    method: PUT
    url: http://127.0.0.1:8000/
    base64: /wA=
  end: dropped
  error: refused
- took: 0.0
  request:
    method: GET
    url: https://socket.test/
  response:
    status: 101
    at: 0.0
  messages:
  - from: agent
    at: 0.1
    body: hi
  - from: service
    at: 0.0
    base64: YQ==
  - from: agent
    at: 0.0
    close: true
    body: '1000 '
  end: open
- took: 0.0
  request:
    method: POST
    url: https://grpc.test/a.B/C
  response:
    status: 200
    at: 0.0
    trailers:
    - - grpc-status
      - "0"
...
