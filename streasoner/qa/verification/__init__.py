"""Checks an answer that is not the estimators' own: a user's or a model's."""
