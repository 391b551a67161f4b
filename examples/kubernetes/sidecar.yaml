# One recording proxy in each pod, before and behind an agent that is a web service. Needs Kubernetes 1.29.
# Replace the two images and the bucket, and give the service account write access to the bucket.
# The agent's image has a copy of /opt/samerun, as the Dockerfile's `agent` stage shows.
apiVersion: v1
kind: ServiceAccount
metadata: {name: claims-agent}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: claims-agent}
spec:
  replicas: 2
  selector: {matchLabels: {app: claims-agent}}
  template:
    metadata: {labels: {app: claims-agent}}
    spec:
      serviceAccountName: claims-agent
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        # An init container that restarts is a sidecar: it is ready before the agent starts, and stops after it.
        - name: samerun
          image: registry.example/samerun:0.1.0
          restartPolicy: Always
          args:
            - serve
            - record
            - --store=s3://example-runs/claims
            - --listen=127.0.0.1:8080 # only this pod can use the proxy, so it needs no token
            - --ingress=0.0.0.0:8000=http://127.0.0.1:9000
            - --ca-dir=/ca
            - --spool=/spool
            - --spool-size=900
          ports: [{name: http, containerPort: 8000}]
          startupProbe:
            exec: # the kubelet cannot reach loopback
              command: [python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/health')"]
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 768Mi}}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: ca, mountPath: /ca}
            - {name: spool, mountPath: /spool}
            - {name: spool, mountPath: /tmp, subPath: tmp}
      containers:
        - name: agent
          image: registry.example/claims-agent:1
          command: [/opt/samerun/bin/samerun, attach, "--proxy=http://127.0.0.1:8080", --ca=/ca/ca.pem, --]
          args: [python, /app/agent.py, --serve, "9000"]
          securityContext: *unprivileged
          volumeMounts:
            - {name: ca, mountPath: /ca, readOnly: true} # the agent is another user, and cannot read the key
      volumes:
        - {name: ca, emptyDir: {medium: Memory}}
        - {name: spool, emptyDir: {sizeLimit: 2Gi}} # outlives a crash of the container, but not the pod
---
apiVersion: v1
kind: Service
metadata: {name: claims-agent}
spec:
  selector: {app: claims-agent}
  ports: [{name: http, port: 80, targetPort: 8000}]
