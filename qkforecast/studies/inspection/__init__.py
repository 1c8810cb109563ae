"""What a circuit costs on a device, how that grows, and which device suits it."""
