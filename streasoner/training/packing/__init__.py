"""Packs a batch into prefix trees, so that each shared prefix is computed once."""
