//go:build !linux && !darwin

package process

func listProcesses() []relation { return nil }
