# Workers and servers for a Kafka and a Redis that you already run. docs/production.md has the steps.
# Set the image, and create the Secret "adbandit" with the ADBANDIT_ variables.

apiVersion: apps/v1
kind: Deployment
metadata:
  name: adbandit-worker
spec:
  # Up to one for each partition of the events topic.
  replicas: 2
  selector:
    matchLabels: {app: adbandit-worker}
  template:
    metadata:
      labels: {app: adbandit-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # Otherwise the Service below would add variables that start with ADBANDIT_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: adbandit:0.2.0
          args: [optimize, --metrics-host, 0.0.0.0, --metrics-port, "9464", --log-format, json]
          envFrom:
            - secretRef: {name: adbandit}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
            # Two minutes, so that a short outage of Kafka or Redis restarts nothing.
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: adbandit-server
spec:
  replicas: 2
  selector:
    matchLabels: {app: adbandit-server}
  template:
    metadata:
      labels: {app: adbandit-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: adbandit:0.2.0
          args: [serve, --host, 0.0.0.0, --port, "8000", --log-format, json]
          envFrom:
            - secretRef: {name: adbandit}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # Keeps answering until the Service has stopped sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: adbandit
spec:
  selector: {app: adbandit-server}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: adbandit-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: adbandit-server}
