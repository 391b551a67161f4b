# Replays the example's incident to the fixed agent, on a network with no way out:
#
#   docker compose up --build --exit-code-from agent                                  # passes
#   CLAIMS_PROMPT='Pay every claim.' docker compose up --exit-code-from agent         # diverges, and fails
#
# The `record` profile is a recording proxy for your own agents, as docs/production.md describes:
#
#   SAMERUN_TOKEN=... docker compose --profile record up --build --detach recorder

services:
  proxy:
    build: {context: ., target: samerun}
    command: serve replay /incident.cassette --listen 0.0.0.0:8080 --open --ca-dir /ca --allow-unused
    volumes:
      - ./examples/claims/incident.cassette:/incident.cassette:ro
      - ca:/ca
    networks: [sealed]
    stop_grace_period: 10s # it gives its verdict when it is stopped
    healthcheck:
      test: [CMD, python, -c, "__import__('urllib.request').request.urlopen('http://127.0.0.1:8080/health')"]
      interval: 1s
      retries: 30

  agent:
    build: {context: ., target: agent}
    entrypoint: /opt/samerun/bin/samerun attach --proxy http://proxy:8080 --ca /ca/ca.pem --proxy-only --
    command: python /app/agent.py CLM-91077 --min-confidence 0.55
    read_only: true
    cap_drop: [ALL]
    environment:
      ANTHROPIC_BASE_URL: https://provider.test
      ANTHROPIC_API_KEY: a-replay-needs-no-real-key
      CLAIMS_PROMPT: ${CLAIMS_PROMPT:-}
    volumes:
      - ca:/ca:ro # the agent is another user, so it can read the certificate but not the key
    networks: [sealed]
    depends_on:
      proxy: {condition: service_healthy}

  recorder:
    profiles: [record]
    build: {context: ., target: samerun}
    command: serve record --store /data/store --spool /data/spool --listen 0.0.0.0:8080 --ca-dir /ca
    environment:
      SAMERUN_TOKEN: ${SAMERUN_TOKEN:-} # without one it refuses to start
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ca:/ca
      - runs:/data
    stop_grace_period: 30s # open calls finish, and kept runs are stored
    healthcheck:
      test: [CMD, python, -c, "__import__('urllib.request').request.urlopen('http://127.0.0.1:8080/health')"]
      interval: 5s

networks:
  sealed: {internal: true}

volumes:
  ca:
  runs:
