//go:build unix

package exec

import (
	"os"
	"slices"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
	"github.com/tfcache/tfcache/internal/testbed/minio"
)

func TestOnceThroughABucketWhateverAUnitsCredentials(t *testing.T) {
	t.Parallel()
	bed, bucket := testbed.New(t), minio.Start(t).Bucket(t)
	for _, runner := range []string{"a", "b"} {
		bed.Write(runner+"/main.tf", gadgetUnit)
		testbed.Must(t, os.RemoveAll(bed.CacheDir))
		bed.In(runner).With(bucket.Env()...).OK("tfcache", slices.Concat([]string{"exec"}, bucket.Flags(),
			[]string{"--", "env", "AWS_ACCESS_KEY_ID=the-units", "AWS_SECRET_ACCESS_KEY=own-account", "tofu", "init"})...)
		wantLinks(t, bed, runner, 1)
	}
	wantDownloads(t, bed, "acme/gadget", "1.10.0", 1)
}

func TestOnceForABranchBeneathExec(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	git := testbed.NewGit(t, bed.Registry)
	git.Commit("pet.git", map[string]string{"main.tf": "locals {}\n"})
	for _, unit := range []string{"a", "b", "c", "alone"} {
		bed.Write(unit+"/main.tf", `module "pet" { source = "git::https://`+githost.Name+`/pet.git" }`)
	}
	bed.OK("tfcache", "exec", "--cache-dir", "other", "--", "tofu", "-chdir=alone", "init")
	lookUps := git.LookUps()
	git.Reset()
	bed.OK("tfcache", "exec", "--", "sh", "-ec", "for unit in a b c; do tofu -chdir=$unit init; done")
	if git.Clones() != 1 || git.LookUps() != lookUps || !bed.Exists("c/.terraform/modules/pet/main.tf") {
		t.Errorf("three units made %d clones and %d look-ups; one made %d look-ups", git.Clones(), git.LookUps(), lookUps)
	}
}

func TestComingFromAPluginCache(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("unit/main.tf", gadgetUnit)
	testbed.Must(t, os.Mkdir(bed.Path("plugins"), 0o755))
	unit := bed.In("unit").With("TF_PLUGIN_CACHE_DIR=" + bed.Path("plugins"))
	unit.OK("tofu", "init")
	unit.OK("tfcache", "exec", "--", "tofu", "init")
	wantLinks(t, bed, "unit", 1)
}
