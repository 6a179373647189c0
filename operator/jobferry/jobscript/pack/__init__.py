"""What runs packed tasks on a node, and how the operator publishes and reads their batches."""
