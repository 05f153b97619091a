"""Check a model: from a user's data and model to a card, a player, an audit and a cure."""
