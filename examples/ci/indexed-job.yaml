# A Kubernetes Job that spreads a store over eight pods. The image needs both samerun and the agent.
apiVersion: batch/v1
kind: Job
metadata:
  name: replay
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: replay
          image: agent-with-samerun
          command: [sh, -c]
          # Kubernetes counts from 0, and shards from 1. It turns $$ into $.
          args:
            - exec samerun test s3://runs/claims --shard $$((JOB_COMPLETION_INDEX + 1))/8 -- python agent.py '{claim}'
          env:
            - {name: ANTHROPIC_API_KEY, value: a-replay-needs-no-real-key}
          envFrom:
            - secretRef: {name: store-reader} # AWS_* for the bucket
