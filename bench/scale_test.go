package bench

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// timed is one piece of work, measured.
type timed struct {
	work string
	sample
}

// BenchmarkScale does the same work at a usual size and at ten times that.
func BenchmarkScale(b *testing.B) {
	row := table("Work", "Time", "At ten times the size", "Ratio", "Peak memory")
	for _, at := range []func(b *testing.B, times int) []timed{largeArchive, manyVersions, manyPackages} {
		usual, large := at(b, 1), at(b, 10)
		for i, small := range usual {
			row(small.work, seconds(small.sample), seconds(large[i].sample), ratio(large[i].seconds, small.seconds),
				megabytes(small.residentMB)+", then "+megabytes(large[i].residentMB))
		}
	}
}

// storedZip packs a program of acme/big without compressing it.
func storedZip(b *testing.B, program io.Reader, size int) []byte {
	packed := bytes.NewBuffer(make([]byte, 0, size+1024))
	writer := zip.NewWriter(packed)
	entry, err := writer.CreateHeader(&zip.FileHeader{Name: "terraform-provider-big", Method: zip.Store})
	if err == nil {
		_, err = io.CopyN(entry, program, int64(size))
	}
	testbed.Must(b, errors.Join(err, writer.Close()))
	return packed.Bytes()
}

// coldInit initialises one unit that needs acme/big, from an empty cache.
func coldInit(b *testing.B, bed *testbed.Bed) sample {
	defer os.RemoveAll(bed.CacheDir)
	return median(func() sample {
		testbed.Must(b, os.RemoveAll(bed.CacheDir))
		unit := checkout(b, bed, 1, map[string]string{"main.tf": testbed.LocalBackend + testbed.Requires("acme/big")})
		return measure(b, unit, tfcache("run", "tofu", "--", "init"))
	})
}

func largeArchive(b *testing.B, times int) []timed {
	bed := testbed.New(b)
	archive := storedZip(b, rand.NewChaCha8([32]byte{}), times*200e6)
	testbed.Must(b, bed.Registry.Publish(standin.Provider{Address: "acme/big", Version: "1.0.0", Archive: archive}))
	defer bed.Registry.Withdraw("acme/big", "1.0.0")
	return []timed{{"Cold `init`, with a 200 MB archive", coldInit(b, bed)}}
}

func manyVersions(b *testing.B, times int) []timed {
	bed := testbed.New(b)
	for n := range times * 500 {
		testbed.Must(b, bed.Registry.Publish(standin.Provider{Address: "acme/big", Version: fmt.Sprintf("1.%d.0", n)}))
	}
	return []timed{{"Cold `init`, with 500 versions listed", coldInit(b, bed)}}
}

// manyPackages has two platforms of each version of one provider.
func manyPackages(b *testing.B, times int) (all []timed) {
	bed := testbed.New(b)
	for n := range times * 1000 {
		name := fmt.Sprintf("terraform-provider-big_1.%d.0_%s.zip", n/2, []string{standin.ThisPlatform, "darwin_arm64"}[n%2])
		bed.Write("mirror/registry.opentofu.org/acme/big/"+name, string(storedZip(b, strings.NewReader(name), len(name))))
	}
	bed.Write("unit/main.tf", testbed.LocalBackend+testbed.Requires("acme/big"))
	for _, step := range []struct{ work, args string }{
		{"`import` of 1,000 packages", "import mirror"},
		{"`init` from that cache", "run --offline --dir unit -- init"},
		{"`ls`", "ls"},
		{"`verify`", "verify"},
		{"`export --all`", "export --all bundle.tar"},
		{"`prune` of them all", "prune --max-size 0 --force"},
	} {
		all = append(all, timed{step.work, measure(b, bed.Shell, append([]string{"tfcache"}, strings.Fields(step.args)...))})
	}
	return all
}
