"""The monitor role: the fleet-wide bounds, the lifecycle and the re-learning job."""
