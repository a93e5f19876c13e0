"""A class for each task: it turns the user's targets into numbers, and scores into answers."""
