"""What happens to a scan before an encoder sees it: another program's work, or an approximation of it."""
