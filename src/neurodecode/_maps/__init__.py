"""Where scores lie, and the driver that turns a scorer into a map for a group."""
