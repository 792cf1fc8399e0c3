# Two streams meet. A cloudburst on one reaches the town seven hours later; a weir closes the other for a day.
format_version: 1
description: a river network with one cloudburst
unit: m3/s
step: 1 hour
steps: 120
coupling: additive
seed: 7
nodes:
  - name: Highfell
    kind: source
    drifts: [{kind: sinusoidal, baseline: 40, kappa: 0.8, amplitude: 3, omega: 0.2618}]
    diffusion: {sigma: 0.3}
    events: [{start: 30, duration: 8, size: 30, shape: recession}]
  - name: Moor Beck
    kind: source
    drifts: [{baseline: 15, kappa: 0.8}]
    diffusion: {kind: sqrt, sigma: 0.05}
  - name: Meeting
    drifts: [{baseline: 1, kappa: 1.0}]
    diffusion: {sigma: 0.3}
  - name: Town
    drifts: [{baseline: 1, kappa: 1.0}]
    diffusion: {sigma: 0.3}
edges:
  - {source: Highfell, target: Meeting, lag: 4}
  - {source: Moor Beck, target: Meeting, lag: 2, schedule: [{start: 72, stop: 96, multiplier: 0}]}
  - {source: Meeting, target: Town, lag: 3}
mess: {gaps: 0.02, resolution: 0.1}
