"""What any Kubernetes controller needs: a client, caches, an informer, work queues, leader election."""
