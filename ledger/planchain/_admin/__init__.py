"""Looking after a ledger: repair, key rotation and erasure."""
