# Two servers, which keep no state. Each has a Ray of its own, so it outlasts each ingestion cluster.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cbir-serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: cbir-serve}
  template:
    metadata:
      labels: {app: cbir-serve}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: cbir-serve}
      automountServiceAccountToken: false
      enableServiceLinks: false  # a Service named cbir would set CBIR_PORT
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: cbir-dist:0.2.0
          command: [cbir, serve, --actors, "2"]
          envFrom:
            - configMapRef: {name: cbir}
            - secretRef: {name: cbir}
            - secretRef: {name: cbir-s3, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 3Gi}
            limits: {memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: index, mountPath: /data}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: index
          emptyDir: {}  # a cache
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cbir-serve
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: cbir-serve}
---
apiVersion: v1
kind: Service
metadata:
  name: cbir-serve
spec:
  type: ClusterIP
  selector: {app: cbir-serve}
  ports:
    - {name: http, port: 8000, targetPort: http}
