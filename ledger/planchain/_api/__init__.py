"""The library: `Ledger`, `Run` and what they hand out."""
