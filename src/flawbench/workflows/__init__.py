"""The use cases behind the commands. Each coordinates the lower layers and returns result records."""
