"""Every threshold, and the choice of one."""
