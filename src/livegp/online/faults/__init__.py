"""What not to learn: spikes, fault codes, stuck sensors and wild inputs."""
