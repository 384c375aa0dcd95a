package estate

// RestoreReads adds the edges that were traced when plans were saved. reads has, by a
// target's name, the targets whose state it read. An apply needs that order too, and may
// lack the variables from which the plan worked it out.
func (e *Estate) RestoreReads(reads map[string][]string) {
	targets := map[string]*Target{}
	for _, unit := range e.Units {
		for _, target := range unit.Targets {
			targets[target.Name] = target
		}
	}
	for reader, names := range reads {
		for _, name := range names {
			if from, to := targets[reader], targets[name]; from != nil && to != nil {
				from.addEdge(Edge{To: to, Source: "its saved plan", Inferred: true})
			}
		}
	}
}
