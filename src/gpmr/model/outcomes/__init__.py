"""What running a task gives besides pairs: metrics, failures and skipped records."""
