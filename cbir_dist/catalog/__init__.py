"""The catalog, which is the truth about an index. All SQL is here.

Statements are written once, in the SQL that SQLite and PostgreSQL share. Only `sqlite.py` and
`postgres.py` are an engine's own. `CROSS JOIN ... WHERE` is a plain join that fixes the order of loops.
"""
