"""Answering queries: cluster-pruned search, the geometric check, duplicates, colours."""
