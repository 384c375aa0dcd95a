package transcript

import (
	"strings"
	"testing"
)

// The forms below are those of Terraform 1.16.

func framedWarning(title, detail string) string {
	text := "\x1b[33m╷\x1b[0m\x1b[0m\n\x1b[33m│\x1b[0m \x1b[0m\x1b[1m\x1b[33mWarning: \x1b[0m\x1b[0m\x1b[1m" + title + "\x1b[0m\n"
	for line := range strings.Lines("\n" + detail + "\n") {
		text += "\x1b[33m│\x1b[0m \x1b[0m" + line
	}
	return text + "\x1b[33m╵\x1b[0m\x1b[0m\n"
}

func plainWarning(title, detail string) string { return "\nWarning: " + title + "\n\n" + detail + "\n" }

func jsonWarning(title, _ string) string {
	return `{"@level":"warn","@message":"Warning: ` + title + `","diagnostic":{"severity":"warning","summary":"` + title + `","detail":"a\n - b"},"type":"diagnostic"}` + "\n"
}

func TestOnlyTheWarningAboutAttachedProvidersIsRemoved(t *testing.T) {
	const (
		before, after = "Initializing provider plugins...\n\n", "Terraform has been successfully initialized!\n"
		list          = "The following unmanaged providers are set via the TF_REATTACH_PROVIDERS environment variable:\n - acme/set\n\n"
		advice        = "These providers will not be installed as part of init. If this is unintentional please re-run without TF_REATTACH_PROVIDERS set."
	)
	check := func(name, output, want string) {
		t.Helper()
		if got := string(WithoutAttachedWarning([]byte(before + output + after))); got != before+want+after {
			t.Errorf("%s: %q became %q", name, output, got)
		}
	}
	for name, form := range map[string]func(title, detail string) string{"colour": framedWarning, "plain": plainWarning, "JSON": jsonWarning} {
		other := form("Deprecated", "Use another.\n\nIt is set.")
		for _, detail := range []string{list + advice, list + strings.ReplaceAll(advice, " ", "\n")} {
			attached := form(attachedTitle, detail)
			check(name, attached, "")
			check(name, other+attached+other, other+other)
		}
		check(name, other, other)
	}
	for _, heading := range []string{"Warnings:\n\n", "\x1b[1m\x1b[33mWarnings:\x1b[0m\n\n\x1b[0m"} {
		compact := func(items string) string {
			return "\n" + heading + items + "\nTo see the full warning notes, run Terraform without -compact-warnings.\n"
		}
		const attached, other = "- " + attachedTitle + "\n", "- Deprecated\n  on main.tf line 2\n"
		check("compact", compact(attached), "")
		check("compact", compact(other+attached), compact(other))
		check("compact", compact(attached+other), compact(other))
	}
}
