"""Pictures in, vectors out. Nothing here knows of Ray, Milvus or the catalog."""
