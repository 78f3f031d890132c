"""Questions put to the scheduler, answered as plain data."""
