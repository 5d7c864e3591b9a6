"""The objects that users update, merge and save."""
