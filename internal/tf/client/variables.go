package client

import "slices"

// TakesVariables reports whether the client accepts -var and -var-file with a
// command, and can use them. Those that do not plan need them for a module's
// source, and in OpenTofu also for a backend or for a state's encryption.
func (c *Client) TakesVariables(args Args) bool {
	isOneOf := func(commands ...string) bool { return slices.Contains(commands, args.Command) }
	switch {
	case args.Help:
		return false
	case isOneOf("plan", "apply", "destroy", "refresh", "import", "console", "test", "query"):
		return true
	case !c.Quirks.InitTakesVariables:
		return false
	case isOneOf("init", "get", "validate", "show", "graph", "providers", "taint"):
		return true
	case c.OpenTofu:
		return isOneOf("output", "untaint", "force-unlock") || isOneOf("state", "workspace", "env") && args.Sub != ""
	}
	return isOneOf("modules") || isOneOf("state") && slices.Contains([]string{"mv", "pull", "push", "replace-provider", "rm"}, args.Sub)
}
