"""What splitting an interval of one channel gains, for each sort of change."""
