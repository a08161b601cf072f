"""Speed, memory, recovery times, and the table of results."""
