"""From a user's files to a data set of shards."""
