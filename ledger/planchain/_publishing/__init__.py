"""What leaves a log for others to check: checkpoints with their cosignatures, receipts and exports."""
