package init_test

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/usertext"
)

func TestNeverStuckAKillLetsAMigrationEnd(t *testing.T) {
	w := oneClient(t)
	w.Write("terraform.tfstate", `{"version":4,"terraform_version":"1.5.0","serial":1,"lineage":"a","outputs":{"a":{"value":"kept","type":"string"}},"resources":[]}`)
	w.Write("main.tf", "terraform {\n  backend \"local\" {\n    path = \"new.state\"\n  }\n}\n")
	w.unit("other") // with two units, the client's output goes through tfcache
	// The script kills tfcache, waits to be asked to stop, and only then migrates.
	w.watch(`if [ "$1" = init ] && [ -e terraform.tfstate ]; then
		trap asked=yes TERM
		for try in $(seq 600); do grep -qsaP "tfcache-shelter\x00$$\x00" /proc/[0-9]*/cmdline && break; sleep 0.1; done
		kill -9 $PPID
		for try in $(seq 600); do [ "$asked" ] && break; sleep 0.1; done
		` + usertext.ShellLine(w.client.Path) + ` "$@"; echo $? > status; mv status ended; exit
	fi`)
	w.Run("tfcache", "run", "--", "init", "-force-copy")
	w.OK("sh", "-c", "for try in $(seq 600); do [ -e ended ] && exit; sleep 0.1; done; exit 1")
	if w.Read("ended") != "0\n" || !strings.Contains(w.Read("new.state"), "kept") {
		t.Errorf("the client ended with %q, and left %q", w.Read("ended"), w.Read("new.state"))
	}
}
