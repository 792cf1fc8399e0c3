# Long series with a few brief events, for models that choose what to read.
format_version: 1
long: true
nodes: [8]
steps: [4096, 4096]
messy: 0.2
unseen_wordings: false
