package init_test

import (
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestInitsThatCopyIntoOneUnitAtOnceAllPass(t *testing.T) {
	w := oneClient(t)
	w.unit("app", "acme/widget 1.2.0")
	var inits []*testbed.Process
	for range 3 {
		inits = append(inits, w.Start("tfcache", "run", "--dir", "app", "--link", "copy", "--", "init"))
	}
	for _, process := range inits {
		if result := process.Wait(); result.Exit != 0 {
			t.Error(result)
		}
	}
	w.In("app").OK(w.client.Path, "validate")
}
