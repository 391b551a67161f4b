# Recording proxies that a whole fleet shares. Replace the image and the bucket, give the service account write
# access to the bucket, and make the token and the authority first (docs/production.md says how):
#
#   kubectl create secret generic samerun-token --from-literal=token="$(openssl rand -hex 24)"
#   kubectl create secret generic samerun-ca --from-file=ca/ca-key.pem --from-file=ca/ca.pem
#
# An agent mounts only ca.pem of that secret, has SAMERUN_PROXY=http://RUN_ID:TOKEN@samerun:8080, and runs as
#
#   /opt/samerun/bin/samerun attach --ca /ca/ca.pem -- COMMAND
apiVersion: v1
kind: ServiceAccount
metadata: {name: samerun}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: samerun}
data:
  samerun.yaml: |
    store:
      sample: 0.01
      keep_if: [{host: "*.sentry.io"}]
      retain: {full: 72h, shape: 90d}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: samerun}
spec:
  replicas: 2
  selector: {matchLabels: {app: samerun}}
  template:
    metadata: {labels: {app: samerun}}
    spec:
      serviceAccountName: samerun
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: samerun
          image: registry.example/samerun:0.1.0
          args:
            - serve
            - record
            - --store=s3://example-runs/fleet
            - --listen=0.0.0.0:8080
            - --ca-dir=/ca
            - --spool=/spool
            - --config=/etc/samerun/samerun.yaml
          env:
            - name: SAMERUN_TOKEN
              valueFrom: {secretKeyRef: {name: samerun-token, key: token}}
          ports: [{name: proxy, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /health, port: proxy}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /health, port: proxy}, timeoutSeconds: 5, failureThreshold: 6}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}} # until the Service has stopped sending new connections
          resources: {requests: {cpu: "1", memory: 300Mi}, limits: {memory: 1Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: ca, mountPath: /ca, readOnly: true}
            - {name: config, mountPath: /etc/samerun, readOnly: true}
            - {name: spool, mountPath: /spool}
            - {name: spool, mountPath: /tmp, subPath: tmp}
      volumes:
        - {name: ca, secret: {secretName: samerun-ca, defaultMode: 288}} # 0440
        - {name: config, configMap: {name: samerun}}
        - {name: spool, emptyDir: {sizeLimit: 3Gi}} # outlives a crash of the container, but not the pod
---
apiVersion: v1
kind: Service
metadata: {name: samerun}
spec:
  selector: {app: samerun}
  sessionAffinity: ClientIP # all of a run's calls have to reach one replica
  ports: [{name: proxy, port: 8080, targetPort: proxy}]
