package mirror

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func (f *fixture) untilReadyGives(status int, text string) {
	f.Helper()
	testbed.Until(f, fmt.Sprintf("/readyz gives %d %s", status, text), func() bool {
		r := f.get("/readyz")
		return r.status == status && strings.Contains(r.body, text)
	})
}

func TestAServerIsNotReadyUntilWhatDidNotFitWould(t *testing.T) {
	f := prepare(t)
	disk := faults.NewSmallDisk(f.options.CacheDir, 600_000)
	f.options.files.Hook = disk.Hook
	large := cachebed.ZipOf(t, cachebed.Zipped{Name: "terraform-provider-gadget", Content: cachebed.Noise(1, 1_000_000)})
	testbed.Must(t, f.origin.Publish(standin.Provider{Address: "acme/gadget", Version: "3.0.0", Archive: large}))
	f.start().get(f.archiveURL("1.0.0")).is(200)
	f.get("/readyz").is(200)

	f.get(f.archiveURL("3.0.0")).is(503, "is full")
	f.untilReadyGives(503, "is full")
	f.get("/readyz").lacks(f.dir)
	f.get("/healthz").is(200)
	f.get(f.archiveURL("1.0.0")).is(200)
	f.get("/metrics").is(200, "tfcache_ready 0\n", "tfcache_origin_errors_total 0\n").lacks("tfcache_disk_errors_total 0\n")

	disk.Room.Store(1 << 30)
	f.untilReadyGives(200, "ok")
	f.get(f.archiveURL("3.0.0")).is(200)
}

func TestADiskInTroubleGives503AndThenRecovers(t *testing.T) {
	f := prepare(t)
	disk := &faults.Injector{Root: f.dir}
	f.options.files = disk.Files()
	url := f.start().archiveURL("1.0.0")
	f.get(url).is(200)
	for reason, fault := range map[string]faults.Fault{"too many files": faults.NoDescriptors, "cannot be used": faults.Breaks} {
		disk.Strike(fault)
		f.get(url).is(503, fault.Cause)
		f.untilReadyGives(503, reason)
		disk.Heal()
		f.get(url).is(200, f.gadget("1.0.0"))
		f.untilReadyGives(200, "ok")
	}
}

func TestACacheThatIsMeantToBeReadOnlyIsReady(t *testing.T) {
	f := prepare(t).start()
	f.get(f.archiveURL("1.0.0")).is(200)
	testbed.Must(t, f.stop())
	disk := &faults.Injector{Root: f.dir}
	disk.Strike(faults.TurnsReadOnly)
	f.options.files = disk.Files()
	f.start().get("/readyz").is(200)
	f.get(f.archiveURL("1.0.0")).is(200)
}

func TestAServerGoesOnWhenItsCacheIsDeleted(t *testing.T) {
	f := prepare(t).withToken().start()
	url := f.archiveURL("1.0.0", bearer...)
	f.get(url).is(200)
	testbed.Must(t, os.RemoveAll(f.options.CacheDir))
	f.get(url).is(200, f.gadget("1.0.0"))
	f.get("/metrics", bearer...).is(200, "tfcache_cache_deletions_total 1\n", "tfcache_ready 1\n")
}

func TestTheExampleAlertsUseMetricsThatAreExported(t *testing.T) {
	f := prepare(t).start()
	f.get(gadgetMirror + "index.json").is(200) // a metric with labels appears when it first has a value
	exported := f.get("/metrics").is(200).body
	raw, err := os.ReadFile(filepath.Join(testbed.Checkout(t), "deploy", "prometheus", "alerts.yml"))
	testbed.Must(t, err)
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary string }
			}
		}
	}
	testbed.Must(t, yaml.Unmarshal(raw, &file))
	manual, err := os.ReadFile(filepath.Join(testbed.Checkout(t), "docs", "organisation.md"))
	testbed.Must(t, err)

	// Prometheus itself gives "up", and the label "job".
	selector, label := regexp.MustCompile(`\b((?:tfcache|process)_\w+)(?:\{(.*?)\})?`), regexp.MustCompile(`(\w+)[=!]`)
	for _, rule := range file.Groups[0].Rules {
		selectors := selector.FindAllStringSubmatch(rule.Expr, -1)
		if len(selectors) == 0 && !strings.HasPrefix(rule.Expr, "up{") || rule.Annotations.Summary == "" || !bytes.Contains(manual, []byte("`"+rule.Alert+"`")) {
			t.Errorf("%s needs a metric, a summary and a line in the manual", rule.Alert)
		}
		for _, used := range selectors {
			sample := regexp.MustCompile(`(?m)^` + used[1] + `[ {].*`).FindString(exported)
			if sample == "" && (runtime.GOOS == "linux" || !strings.HasPrefix(used[1], "process_")) {
				t.Errorf("%s uses %s, which is not exported", rule.Alert, used[1])
			}
			for _, name := range label.FindAllStringSubmatch(used[2], -1) {
				if name[1] != "job" && !strings.Contains(sample, name[1]+"=") {
					t.Errorf("%s uses the label %s, which %q lacks", rule.Alert, name[1], sample)
				}
			}
		}
	}
}
