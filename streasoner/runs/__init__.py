"""Run directories: manifests, the stage table and the distributed context."""
