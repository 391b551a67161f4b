# Replays the example's incident to the fixed agent, on a network with no way out:
#
#   docker compose up --build --exit-code-from agent                                  # passes
#   CLAIMS_PROMPT='Pay every claim.' docker compose up --exit-code-from agent         # diverges, and fails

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
    command: CLM-91077 --min-confidence 0.55
    environment:
      HTTPS_PROXY: http://proxy:8080
      https_proxy: http://proxy:8080
      SSL_CERT_FILE: /ca/ca.pem
      ANTHROPIC_BASE_URL: https://provider.test
      ANTHROPIC_API_KEY: a-replay-needs-no-real-key
      CLAIMS_PROMPT: ${CLAIMS_PROMPT:-}
    volumes:
      - ca:/ca:ro # the agent is another user, so it can read the certificate but not the key
    networks: [sealed]
    depends_on:
      proxy: {condition: service_healthy}

networks:
  sealed: {internal: true}

volumes:
  ca:
