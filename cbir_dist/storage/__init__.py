"""The index on disk and in Milvus: catalog, model files, cluster trees."""
