package publish

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/clouds"
)

func TestOfReplicasThatRaceOneWinsOnEachCloud(t *testing.T) {
	t.Parallel()
	clouds.Each(t, func(t *testing.T, cloud clouds.Cloud) {
		w, bucket := newWorld(t), cloud.Bucket(t)
		w.Shell = w.With(bucket.Env...)
		replicas := []*testbed.Server{w.Serve("--storage", bucket.URL), w.Serve("--storage", bucket.URL)}
		var racers []*testbed.Process
		for n, replica := range replicas {
			w.Write(fmt.Sprint(n, "/main.tf"), fmt.Sprint("# from replica ", n))
			for _, version := range []string{"1.0.0", fmt.Sprintf("2.%d.0", n)} {
				racers = append(racers, w.Start("tfcache", "publish", "module", "corp/network/aws", version, fmt.Sprint(n), "--server", replica.URL))
			}
		}
		var exits []int
		for _, racer := range racers {
			result := racer.Wait()
			if exits = append(exits, result.Exit); result.Exit != 0 {
				w.want(result, 1, "1.0.0 is already published with other bytes")
			}
		}
		if slices.Sort(exits); !slices.Equal(exits, []int{0, 0, 0, 1}) {
			t.Errorf("the commands exited %v", exits)
		}
		w.OK("tfcache", "withdraw", "module", "corp/network/aws", "2.1.0", "--server", replicas[0].URL)
		for _, replica := range replicas {
			w.want(w.Run("tfcache", "ls", "--server", replica.URL), 0, "3 published versions", "withdrawn")
		}
		w.want(w.Run("tfcache", "verify", "--storage", bucket.URL), 0, "Checked 3 published versions")
	})
}

func TestATierAndALockedModuleKeepAWithdrawnVersion(t *testing.T) {
	w := newWorld(t)
	w.serve()
	w.publish("1.0.0", "1.1.0")
	locked := w.unit("locked", "~> 1.0", "~> 1.0")
	locked.OK("tfcache", "lock", "--modules")
	w.OK("tfcache", "withdraw", "provider", "corp/db", "1.1.0", "--server", address)
	w.OK("tfcache", "withdraw", "module", "corp/network/aws", "1.1.0", "--server", address)

	tier := w.With(token("bare-token")).Serve("--upstream", address, "--no-tls")
	for unit, want := range map[*testbed.Shell]string{&locked: "1.1.0 1.1.0", new(w.unit("ranged", "~> 1.0", "~> 1.0")): "1.0.0 1.0.0"} {
		unit.With(token("")).OK("tfcache", "run", "--cache-dir", testbed.TempDir(t), "--server", tier.URL, "--server-only", "--", "init")
		w.wantInstalled(*unit, want)
	}
}
