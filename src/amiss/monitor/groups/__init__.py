"""The groups under watch: they appear, learn, are judged, fall silent, and are forgotten."""
