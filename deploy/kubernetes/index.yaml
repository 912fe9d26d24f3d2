# The settings that the job and the servers share. The secret `cbir` adds CBIR_CATALOG_URI. See docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cbir
data:
  CBIR_MILVUS_URI: http://milvus:19530
  CBIR_HOST: 0.0.0.0
