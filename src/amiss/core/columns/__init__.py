"""What one column of training shows, for streams and independent rows alike: its range, scale, levels and dirt."""
