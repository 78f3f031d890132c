"""What the scheduler keeps between pods so as not to work it out again, and when it drops it."""
