"""The network SDE: coefficient arrays, integrators, stability and sensors."""
