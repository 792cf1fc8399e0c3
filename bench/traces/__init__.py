"""Reference chains of thought: typed steps, the features that they quote, and the compact and prose renderers."""
