package tfconfig

// Ephemeral reports whether a variable is declared so, and so is in no saved plan.
func (b Block) Ephemeral() bool { return b.mayBeOn("ephemeral") }

// Sensitive reports whether a variable or an output is declared so.
func (b Block) Sensitive() bool { return b.mayBeOn("sensitive") }

// mayBeOn takes an argument that is computed for one that is true.
func (b Block) mayBeOn(argument string) bool {
	expr := b.Arguments[argument]
	if expr == nil {
		return false
	}
	text, _ := primitive(expr, nil)
	return text != "false"
}
