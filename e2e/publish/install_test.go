package publish

import (
	"os"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

func eachClient(t *testing.T, test func(w *world, client string)) {
	t.Parallel()
	for _, tool := range []tools.Tool{tools.OpenTofu, tools.Terraform} {
		client := testbed.PinnedClient(t, tool)
		t.Run(client.Name, func(t *testing.T) {
			w := newWorld(t)
			w.Shell = w.With("TFCACHE_TF_PATH=" + client.Path)
			w.serve()
			test(w, client.Path)
		})
	}
}

func TestPlainClientsAndRunInstallTheSame(t *testing.T) {
	eachClient(t, func(w *world, client string) {
		w.publish("1.0.0", "1.1.0")
		w.Shell = w.With(token("bare-token"))
		plain := w.unit("plain", "~> 1.0", "~> 1.0")
		w.want(plain.Run(client, "init", "-no-color"), 0, "corp/db v1.1.0", "key ID")
		w.wantInstalled(plain, "1.1.0 1.1.0")
		for name, flags := range map[string][]string{"direct": nil, "server": {"--server", address, "--server-only"}} {
			unit := w.unit(name, "~> 1.0", "~> 1.0")
			unit.OK("tfcache", append(append([]string{"run"}, flags...), "--", "init")...)
			w.wantInstalled(unit, "1.1.0 1.1.0")
			if got, want := unit.Read(lockFile), plain.Read(lockFile); got != want {
				w.t.Errorf("%s locked\n%s\nand the plain client\n%s", name, got, want)
			}
		}
		mirrored := w.unit("mirrored", "1.0.0", "1.0.0")
		config := w.Write("mirror.tfrc", "provider_installation {\nnetwork_mirror { url = \""+address+"/v1/mirror/\" }\n}\n")
		mirrored.With("TF_CLI_CONFIG_FILE="+config).OK(client, "init")
		w.wantInstalled(mirrored, "1.0.0 1.0.0")
		w.want(plain.Run("tfcache", "warm", "--server", address), 0, "")
	})
}

func TestAWithdrawnVersionInstallsOnlyWhereItIsLockedOrPinned(t *testing.T) {
	eachClient(t, func(w *world, client string) {
		w.publish("1.0.0", "1.1.0")
		used := w.unit("used", "~> 1.0", "~> 1.0")
		used.OK("tfcache", "run", "--", "init")
		lock := used.Read(lockFile)
		w.OK("tfcache", "withdraw", "provider", "corp/db", "1.1.0", "--reason", "drops indexes", "--server", address)
		w.OK("tfcache", "withdraw", "module", "corp/network/aws", "1.1.0", "--server", address)
		w.want(w.Run("tfcache", w.module("1.1.0")...), 0, "stays so")
		w.want(w.Run("tfcache", "ls", "withdrawn", "--server", address), 0, "corp/db (published, withdrawn)", "2 published versions")

		ranged := w.unit("ranged", "~> 1.0", "~> 1.0")
		ranged.OK(client, "init")
		w.wantInstalled(ranged, "1.0.0 1.0.0")

		for name, run := range map[string][]string{"fast": {"run", "--server", address, "--", "init"}, "ordinary": {"run", "--fast-init=false", "--", "init"}} {
			locked := w.unit(name+"-locked", "~> 1.0", "1.1.0")
			locked.Write(lockFile, lock)
			w.want(locked.Run("tfcache", run...), 0, "drops indexes")
			w.wantInstalled(locked, "1.1.0 1.1.0")

			// The cache has the withdrawn versions now, which must not put them in a range's reach.
			w.unit(name+"-locked", "~> 1.0", "~> 1.0")
			locked.OK("tfcache", append(run, "-upgrade")...)
			w.wantInstalled(locked, "1.0.0 1.0.0")

			pinned := w.unit(name+"-pinned", "1.1.0", "= 1.1.0")
			pinned.OK("tfcache", run...)
			w.wantInstalled(pinned, "1.1.0 1.1.0")
		}

		// A plain client must see its version in the list, so it needs the host block of the manual.
		testbed.Must(w.t, os.RemoveAll(used.Path(".terraform")))
		config := w.Write("all.tfrc", strings.ReplaceAll(manualBlock(w.t, "with-withdrawn"), "tf.example.com", host))
		used.With("TF_CLI_CONFIG_FILE="+config).OK(client, "init")
		w.wantInstalled(used, "1.1.0 1.1.0")

		w.OK("tfcache", "withdraw", "provider", "corp/db", "1.1.0", "--undo", "--server", address)
		if _, list := w.get("/v1/published/providers/corp/db/versions"); strings.Contains(list, "withdrawn") {
			w.t.Error(list)
		}
	})
}
