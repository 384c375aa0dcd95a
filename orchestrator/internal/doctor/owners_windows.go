package doctor

// checkOwners finds nothing, as files there inherit the rights of their folder.
func (e *examination) checkOwners() (usable bool) { return true }

// checkExecution finds nothing, as Windows has no noexec.
func (e *examination) checkExecution(string) {}
