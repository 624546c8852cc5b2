"""Network namespaces that stand for amphorae, under Octavia's real worker and health manager."""
