# The proxy as a sidecar (Kubernetes 1.29+): the agent calls localhost, and the proxy calls the real server.
# Set both images and ACHAOS_UPSTREAM, and make the control API's token first:
#   kubectl create secret generic achaos-control --from-literal=token="$(openssl rand -hex 24)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: achaos-faults
data:
  faults.yaml: |
    faults:
      - {type: latency, id: slow, probability: 0.2, params: {seconds: 2}}
    probes:
      - {type: max_retries, params: {limit: 3}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 1
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8767"
    spec:
      securityContext:
        fsGroup: 10001
      initContainers:
        # With restartPolicy, it starts before the agent and stops after it.
        - name: achaos
          restartPolicy: Always
          image: registry.example.com/achaos:latest
          args: [mcp-proxy]
          env:
            - {name: ACHAOS_UPSTREAM, value: "http://tools:8000/mcp"}
            - {name: ACHAOS_LISTEN, value: "127.0.0.1:8765"}
            - {name: ACHAOS_FAULTS, value: /etc/achaos/faults.yaml}
            - {name: ACHAOS_CONTROL, value: "0.0.0.0:8767"}
            - name: ACHAOS_CONTROL_TOKEN
              valueFrom:
                secretKeyRef: {name: achaos-control, key: token}
            # A restarted container keeps its counters and its trace.
            - {name: ACHAOS_RUN, value: /data/runs/staging}
            - {name: ACHAOS_MAX_RUN, value: 512MiB}
          ports:
            - {name: control, containerPort: 8767}
          startupProbe:
            httpGet: {path: /healthz, port: control}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: control}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: faults, mountPath: /etc/achaos, readOnly: true}
            - {name: runs, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: agent
          image: registry.example.com/agent:latest
          env:
            - {name: MCP_URL, value: "http://127.0.0.1:8765/mcp"}
      volumes:
        - name: faults
          configMap: {name: achaos-faults}
        - name: runs
          emptyDir: {sizeLimit: 1Gi}
        - name: scratch
          emptyDir: {}
