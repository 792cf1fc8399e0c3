# Frozen: scores on a suite stay comparable only while it does not change.
extends: standard
nodes: [6, 10, 20]
steps: [96, 720]
unseen_wordings: true
