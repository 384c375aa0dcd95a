package transcript

import "regexp"

const (
	attachedTitle = `Unmanaged providers are in effect`
	anyColour     = `(?:\x1b\[[0-9;]*m)*`
)

// attachedWarning matches each form in which Terraform prints the warning.
var attachedWarning = regexp.MustCompile(`(?m)` +
	// In colour, it has a frame.
	`^` + anyColour + `╷.*\n.*Warning: ` + anyColour + attachedTitle + `.*\n(?:` + anyColour + `│.*\n)*` + anyColour + `╵.*\n` +
	// With -no-color only its last words mark its end, and any space may be a line break.
	`|^\nWarning: ` + attachedTitle + `\n(?s:.*?)without\s+TF_REATTACH_PROVIDERS\s+set\.\n` +
	// With -compact-warnings it is the whole of a list, or one item.
	`|^\n` + anyColour + `Warnings:` + anyColour + `\n\n` + anyColour + `- ` + attachedTitle + `\n\nTo see the full warning notes.*\n` +
	`|^(?P<keep>` + anyColour + `)- ` + attachedTitle + `\n` +
	// With -json it is one event.
	`|^\{.*"summary":"` + attachedTitle + `".*\n`)

// WithoutAttachedWarning returns the standard output of an init without the
// warning that Terraform, from 1.16, gives about TF_REATTACH_PROVIDERS. It is
// for an init where tfcache set that variable, and the user did not.
func WithoutAttachedWarning(stdout []byte) []byte {
	return attachedWarning.ReplaceAll(stdout, []byte("${keep}"))
}
