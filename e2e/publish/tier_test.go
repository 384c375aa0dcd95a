package publish

import (
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestARestrictedNamespaceReachesOnlyItsReadersThroughATier(t *testing.T) {
	w := newWorld(t)
	w.serve("--restrict", "corp")
	w.publish("1.0.0")
	direct := w.unit("direct", "1.0.0", "1.0.0")
	direct.OK("tofu", "init")
	job := w.OK("curl", "-sS", "--cacert", w.Registry.CAFile(), "-H", "Authorization: Bearer bare-token",
		"-d", `{"providers": [{"address": "`+host+`/corp/db"}], "platforms": ["freebsd_arm"]}`, address+"/api/v1/warm").Stdout
	if !strings.Contains(job, "more rights") || strings.Contains(job, "1.0.0") {
		t.Errorf("an outsider's warm job says: %s", job)
	}

	// The tier has the world's token, and its own for its callers.
	tier, err := url.Parse(w.Serve("--upstream", address, "--token-file", w.Write("branch-tokens", "reader read:corp\noutsider\n")).URL)
	testbed.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(tier)
	proxy.Transport = w.Registry.Transport()
	w.Registry.Handle("branch.example.test", proxy)
	const branch = "https://branch.example.test"
	through := func(name, tierToken string) testbed.Shell {
		return w.unit(name, "1.0.0", "1.0.0").With(token(""), "TF_TOKEN_branch_example_test="+tierToken)
	}
	run := []string{"run", "--server", branch, "--server-only", "--", "init"}

	reader := through("reader", "reader")
	reader.OK("tfcache", run...)
	w.wantInstalled(reader, "1.0.0 1.0.0")
	if got, want := reader.Read(lockFile), direct.Read(lockFile); got != want {
		t.Errorf("the lock file is\n%s\nnot\n%s", got, want)
	}
	w.want(through("outsider", "outsider").Run("tfcache", run...), 1, "read:NAMESPACE")

	config := w.Write("mirror.tfrc", w.OK("tfcache", "config", "--server", branch, "--allow-host", host).Stdout)
	for name, succeeds := range map[string]bool{"reader": true, "outsider": false} {
		plain := through("plain-"+name, name).With("TF_CLI_CONFIG_FILE=" + config)
		plain.Write("main.tf", testbed.Requires(host+"/corp/db"))
		if result := plain.Run("terraform", "init"); succeeds != (result.Exit == 0) || succeeds && !strings.Contains(plain.Read(lockFile), "1.0.0") {
			t.Errorf("as %s: %s", name, result)
		}
	}
}
