"""What is counted from events: ages, weights of histories, trends and transitions."""
