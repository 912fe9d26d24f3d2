# The index folder and the settings that the job and the service share. See docs/deploy.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cbir-index
spec:
  # It must be a block device, since SQLite is not safe on NFS. If your default class is not, name one:
  # storageClassName: ...
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 50Gi
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cbir
data:
  CBIR_MILVUS_URI: http://milvus:19530
  CBIR_HOST: 0.0.0.0
