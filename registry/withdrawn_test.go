package registry

import (
	"fmt"
	"testing"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"
)

const withWithdrawn = `{"versions": [{"version": "1.0.0"}], "withdrawn": [{"version": "1.1.0", "reason": "broken", "platforms": [{"os": "linux", "arch": "arm"}]}, {"version": "1.2.0"}]}`

func TestACachedCopyDoesNotListAWithdrawnProviderAgain(t *testing.T) {
	list, err := parseVersionList([]byte(withWithdrawn))
	if err != nil {
		t.Fatal(err)
	}
	gone := versions.MustParseVersion("1.1.0")
	list = list.With([]Package{{Version: gone}, {Version: versions.MustParseVersion("0.9.0")}})
	if reason, _ := list.Withdrawn(gone); fmt.Sprint(list.Versions(), list.Platforms(gone)) != "[0.9.0 1.0.0] [linux_arm]" || !list.Has(gone) || reason != "broken" {
		t.Errorf("%s", list.Reply())
	}
	if list = list.Relist(gone.Same); fmt.Sprint(list.Versions()) != "[0.9.0 1.0.0 1.1.0]" {
		t.Errorf("%s", list.Reply())
	}
}

func TestACachedCopyDoesNotListAWithdrawnModuleAgain(t *testing.T) {
	list, err := parseModuleList([]byte(`{"modules": [` + withWithdrawn + `]}`))
	if err != nil {
		t.Fatal(err)
	}
	gone := goversion.Must(goversion.NewVersion("1.1.0"))
	list = list.With([]*goversion.Version{gone, goversion.Must(goversion.NewVersion("0.9.0"))})
	if got := fmt.Sprint(list.Versions(), list.Relist(gone.Equal).Versions()); got != "[1.0.0 0.9.0] [1.0.0 0.9.0 1.1.0]" {
		t.Error(got)
	}
}

func TestAnotherRegistrysFieldNamedWithdrawnIsIgnored(t *testing.T) {
	for _, field := range []string{`true`, `"soon"`, `[1, null]`, `{"version": "1.0.0"}`} {
		list, err := parseVersionList([]byte(`{"versions": [{"version": "1.0.0"}], "withdrawn": ` + field + `}`))
		if err != nil || len(list.Relist(versions.All.Has).Versions()) != 1 {
			t.Errorf("%s gave %s: %v", field, list.Reply(), err)
		}
	}
}
