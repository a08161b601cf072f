"""From a data set's shards to training batches."""
