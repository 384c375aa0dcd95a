package sweep

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// unit is a root module that a real client initialises.
type unit struct {
	*testing.T
	registry *standin.Registry
	client   *client.Client
	root     string // holds the unit's folder and the cache
}

func (u unit) in(t *testing.T) unit {
	u.T, u.root = t, testbed.TempDir(t)
	testbed.Must(t, os.Mkdir(filepath.Join(u.root, "unit"), 0o755))
	testbed.Must(t, os.WriteFile(filepath.Join(u.root, "unit", "main.tf"), []byte(testbed.Requires(cachebed.Thing)), 0o644))
	return u
}

// init returns the lock file, or else an error with all that the user would see.
func (u unit) init(injector *faults.Injector) (lock string, err error) {
	var printed, logged bytes.Buffer
	log := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.Lock(zapcore.AddSync(&logged)), zap.WarnLevel))
	c, err := cache.Open(u.Context(), cache.Options{Dir: injector.CacheDir(), Files: injector.Files(), Log: log})
	if err != nil {
		return "", err
	}
	session, err := install.Open(u.Context(), install.Options{
		Cache: c, Client: u.client, Processes: process.NewGroup(1), FastInit: true, Transport: u.registry.Direct(), Log: log,
		Env: append(testbed.SealedEnv(u.registry, u.root, u.root, nil), "TF_REGISTRY_DISCOVERY_RETRY=0", "TF_PROVIDER_DOWNLOAD_RETRY=0"),
	})
	testbed.Must(u, err)
	dir := filepath.Join(u.root, "unit")
	exit, err := session.Init(u.Context(), client.Call{Dir: dir, Args: []string{"init", "-no-color"}, Stdout: io.Discard, Stderr: &printed})
	if err := errors.Join(err, session.Close(), c.Close()); err != nil || exit != 0 {
		return "", errors.Join(err, errors.New(logged.String()+printed.String()))
	}
	raw, err := os.ReadFile(filepath.Join(dir, lockfile.Name))
	return string(raw), err
}

// A client is another process, so these trials take real time, and none of them hangs.
func TestNeverStuckWhicheverCallOfARealInitGoesWrong(t *testing.T) {
	t.Parallel()
	program, err := client.Find(t.Context(), testbed.Clients(t)[0].Path, atomicfile.Folder{})
	testbed.Must(t, err)
	template := unit{registry: cachebed.New(t).Origin, client: program}
	healthy := template.in(t)
	recorder := &faults.Injector{Root: healthy.root}
	want, err := healthy.init(recorder)
	testbed.Must(t, err)

	kinds := []faults.Fault{faults.FailsOnce, faults.Fills, faults.NoDescriptors, faults.Deleted}
	trials, reached, failed := trialsOf(recorder.Points(), kinds, (*sample+3)/4), 0, 0
	for _, trial := range trials {
		t.Run(trial.name(), func(t *testing.T) {
			u := template.in(t)
			injector := &faults.Injector{Root: u.root}
			injector.StrikeAt(trial.fault, trial.at)
			switch lock, err := u.init(injector); {
			case err == nil && lock != want:
				t.Errorf("it wrote another lock file:\n%s", lock)
			case err != nil && (trial.is(faults.Deleted) || !strings.Contains(err.Error(), trial.fault.Cause) || strings.Contains(err.Error(), "not have a provider")):
				t.Errorf("it failed, or with another cause than %q: %v", trial.fault.Cause, err)
			case err != nil:
				failed++
			}
			if injector.Heal() {
				reached++
			}
			lock, err := u.init(injector)
			installed, _ := filepath.Glob(filepath.Join(u.root, "unit/.terraform/providers/*/acme/thing/1.0.0/*", cachebed.ThingProgram))
			if err != nil || lock != want || len(installed) != 1 {
				t.Errorf("the next run installed %q: %v\n%s", installed, err, lock)
			}
		})
	}
	t.Logf("%d points, %d trials, %d struck, %d ended in an error", len(recorder.Points()), len(trials), reached, failed)
}
