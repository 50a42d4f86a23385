"""The user's own functions and toolkits as the tools of a simulated world."""
