# Scenarios that look like measured networks. They are asked the questions that `generate --from` asks of real data.
format_version: 1
networks: [runoff, runoff, runoff, contagion, demand, ambient]
nodes: [8, 12, 16, 24, 32]
steps: [60, 1500]
messy: 0.3
unseen_wordings: false
