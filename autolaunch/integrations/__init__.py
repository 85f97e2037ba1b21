"""Reports to systemd, containers, Kubernetes, Prometheus and the event file."""
