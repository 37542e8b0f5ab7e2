"""What runs beside the agent."""
