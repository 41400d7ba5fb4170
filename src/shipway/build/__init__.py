"""Turn cells into packages: staging, flags, builders and backends."""
