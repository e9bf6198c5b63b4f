"""The ledger and its runs: everything between the front ends and the stores."""
