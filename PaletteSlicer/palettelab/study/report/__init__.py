"""What a study's report says, and in which order."""
