"""What the commands share: options, inputs, outputs and results."""
