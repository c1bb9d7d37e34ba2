// Package keeper owns a cell's processes, so that they outlive the agent.
package keeper

// Command is the first argument of a belay process that is to be a keeper.
const Command = "keeper"

// Main runs a keeper and returns its exit code.
func Main([]string) int { return 1 }
