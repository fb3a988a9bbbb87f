"""The SIReA paper's claims, tables, distributions and clusters. `sirea_audit.analysis` exports them."""
