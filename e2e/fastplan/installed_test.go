//go:build linux

package fastplan

import (
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestInstalledShimsGiveTheFastPlan(t *testing.T) {
	t.Parallel()
	bed := newBed(t)
	bed.Write("unit/main.tf", large+testbed.LocalBackend+`resource "widget_thing" "a" { name = "a" }`)
	bed.OK("tfcache", "shims", "install", "shims")
	shell := bed.In("unit").With("TFCACHE_LOG_LEVEL=debug", "TFCACHE_LOG_FORMAT=json")
	wantText(t, shell.Run("sh", "-c", `PATH=$0:$PATH; tofu init && tofu plan`, bed.Path("shims")), 0, `"msg":"fast plan"`, "1 to add")
}
