apiVersion: v1
kind: ConfigMap
metadata:
  name: ringlimit-policy
data:
  policy.toml: |
    tiers = []

    [[limits]]
    name = "daily"
    limit = 10_000
    per = "1d"
    by = ["account"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringlimit
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: ringlimit }
  template:
    metadata:
      labels: { app: ringlimit }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      # --drain, then --timeout for requests under way, and a margin.
      terminationGracePeriodSeconds: 45
      # Kubernetes would set variables that begin with RINGLIMIT_, as flags do.
      enableServiceLinks: false
      automountServiceAccountToken: false
      containers:
        - name: ringlimit
          image: ringlimit:local # Where you have pushed it.
          args:
            - serve
            - --listen=0.0.0.0:8080
            - --admin=0.0.0.0:8081
            - --upstream=http://api:3000
            - --trusted-proxy=192.0.2.0/24 # The addresses of your ingress.
            - --policy=/etc/ringlimit/policy.toml
            - --watch-policy
            - --drain=10s
            - --timeout=30s
            - --log=-
          env:
            - name: RINGLIMIT_REDIS
              valueFrom:
                secretKeyRef: { name: ringlimit, key: redis-url }
            - name: RINGLIMIT_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: ringlimit, key: admin-token }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          livenessProbe:
            httpGet: { path: /livez, port: admin }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            # With a subPath, the file would never be replaced.
            - { name: policy, mountPath: /etc/ringlimit, readOnly: true }
      volumes:
        - name: policy
          configMap: { name: ringlimit-policy }
---
apiVersion: v1
kind: Service
metadata:
  name: ringlimit
spec:
  selector: { app: ringlimit }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringlimit
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: ringlimit }
