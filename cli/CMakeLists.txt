# The `ferrule` command.
