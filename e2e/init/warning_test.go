package init_test

import "testing"

// Terraform 1.16 is not among the pinned clients, so a script gives its warning.
func TestTheWarningAboutUnmanagedProvidersIsOnlyForAUsersOwn(t *testing.T) {
	const title = "Unmanaged providers are in effect"
	w := oneClient(t)
	w.unit(".", "acme/gadget")
	w.watch(`[ -n "$TF_REATTACH_PROVIDERS" ] && printf '\nWarning: ` + title + `\n\nRe-run without TF_REATTACH_PROVIDERS set.\n\nWarning: Another\n'`)
	fast := w.ok("--", "init")
	w.logged(fast, 0, title)
	w.logged(fast, 1, "Warning: Another")

	w.Shell = w.With("TF_REATTACH_PROVIDERS={}")
	w.logged(w.ok("--", "init"), 1, title)
}
