"""The offline parser: English text to tokens, and tokens to queries."""
