"""What is served to people and their tools: the control API, metrics and the dashboard."""
