"""What the end-to-end tests use to drive the lab, from inside it."""
