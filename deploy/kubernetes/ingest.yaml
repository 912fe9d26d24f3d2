# One run of `cbir index`, on a Ray cluster that lasts as long as the run. Needs KubeRay 1.6 or later.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cbir-ingest
spec:
  # Ray runs it on the head. Several such jobs, with other names and sources, may run at once.
  entrypoint: cbir index s3://my-bucket/photos --ray-address auto --metrics-port 9464
  backoffLimit: 2  # a new run resumes where the last one stopped
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      # The head's cores are the writer's.
      rayStartParams: {num-cpus: "0", object-store-memory: "1073741824"}
      template:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ray-head
              image: cbir-dist:0.2.0
              envFrom:
                - configMapRef: {name: cbir}
                - secretRef: {name: cbir}
                - secretRef: {name: cbir-s3, optional: true}
              resources:
                requests: {cpu: "2", memory: 6Gi}
                limits: {cpu: "4", memory: 8Gi}
              securityContext: &container-security
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: index, mountPath: /data}
          volumes:
            - name: index
              emptyDir: {}  # a cache
    workerGroupSpecs:
      - groupName: encoders
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {object-store-memory: "1073741824"}
        template:
          spec:
            automountServiceAccountToken: false
            enableServiceLinks: false
            securityContext: *pod-security
            containers:
              - name: ray-worker
                image: cbir-dist:0.2.0
                envFrom:
                  - secretRef: {name: cbir-s3, optional: true}
                resources:
                  requests: {cpu: "4", memory: 4Gi}
                  limits: {cpu: "4", memory: 6Gi}
                securityContext: *container-security
  # The pod that submits the job and follows its log. KubeRay fills in its command and Ray's token.
  # Its default pod has none of the settings above, so a namespace that requires them would refuse it.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: *pod-security
      containers:
        - name: ray-job-submitter
          image: cbir-dist:0.2.0
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext: *container-security
