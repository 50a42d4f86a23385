"""What a model does in the user's name: play a part, or reword a request."""
