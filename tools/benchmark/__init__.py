"""The benchmark behind tools/bench. The workloads are the table in rows.py."""
