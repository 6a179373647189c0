"""What runs on a node, the files of an attempt, and how the operator writes and reads them."""
