package bench

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// way is one way to initialise an estate.
type way string

const (
	withTfcache      way = "tfcache"
	pluginCache      way = "plugin cache"
	terragruntAuto   way = "Terragrunt"
	terragruntServer way = "Terragrunt's cache server"
	beneathExec      way = "Terragrunt beneath tfcache exec"
)

func (w way) command(client, cache string) []string {
	return map[way][]string{
		withTfcache:      tfcache("run", client, "--cache-dir", cache, "--", "init"),
		pluginCache:      append([]string{"env", "TF_PLUGIN_CACHE_DIR=" + cache}, eachUnit(client, "init")...),
		terragruntAuto:   terragruntAll(client, "--provider-cache-dir", cache, "--", "init"),
		terragruntServer: terragruntAll(client, "--provider-cache-dir", cache, "--provider-cache", "--", "init"),
		beneathExec:      append(tfcache("exec", client, "--cache-dir", cache, "--"), terragruntAll(client, "--", "init")...),
	}[w]
}

// work is an estate to initialise.
type work struct {
	title, client string
	units         int
	locked        bool
	ways          []way // the first is compared with the best of the rest
}

type outcome struct {
	way        way
	cold, warm sample
	coldMB     float64
	sameLocks  int
}

func (w work) run(b *testing.B, bed *testbed.Bed, way way, lock string) outcome {
	files := map[string]string{"main.tf": awsUnit}
	if w.locked {
		files[lockFile] = lock
	}
	if way != withTfcache && way != pluginCache {
		files["terragrunt.hcl"] = ""
	}
	o, cache := outcome{way: way}, bed.Path("cache")
	warm := func() sample { return measure(b, checkout(b, bed, w.units, files), way.command(w.client, cache)) }
	o.cold = median(func() sample {
		testbed.Must(b, os.RemoveAll(cache))
		testbed.Must(b, os.Mkdir(cache, 0o700))
		bed.Registry.Reset()
		return warm()
	})
	o.coldMB = float64(bed.Registry.ArchiveBytes()) / 1e6
	o.warm = median(warm)
	for n := range w.units {
		if bed.Read(fmt.Sprintf("estate/u%d/%s", n, lockFile)) == lock {
			o.sameLocks++
		}
	}
	return o
}

func BenchmarkInit(b *testing.B) {
	bed := awsBed(b)
	locks := map[string]string{}
	for _, client := range []string{"tofu", "terraform"} {
		locks[client] = lockBy(b, bed, awsUnit, client, "init")
	}
	bed.Registry.SetLine(officeLine)
	fmt.Printf("\nThe three downloads alone take %s.\n", seconds(median(func() sample { return downloadAlone(b, bed) })))

	var bars []bar
	measured := map[string]outcome{} // two comparisons share a peer
	row := table("Work", "Way", "Cold", "Warm", "Downloaded, cold", "Lock files as the client's")
	for _, w := range []work{
		{"OpenTofu, 50 units", "tofu", 50, true, []way{withTfcache, pluginCache, terragruntAuto}},
		{"Terraform, 50 units", "terraform", 50, true, []way{withTfcache, terragruntServer}},
		{"OpenTofu, 6 units, no lock files", "tofu", 6, false, []way{withTfcache, terragruntServer}},
		{"OpenTofu, 1 unit", "tofu", 1, true, []way{withTfcache, pluginCache}},
		{"Terragrunt on OpenTofu, 50 units", "tofu", 50, true, []way{beneathExec, terragruntAuto}},
	} {
		var outcomes []outcome
		bestCold, bestWarm := math.Inf(1), math.Inf(1)
		for i, way := range w.ways {
			key := fmt.Sprint(w.client, w.units, way)
			o, known := measured[key]
			if !known {
				o = w.run(b, bed, way, locks[w.client])
				measured[key] = o
			}
			row(w.title, string(way), seconds(o.cold), seconds(o.warm), megabytes(o.coldMB), strconv.Itoa(o.sameLocks))
			if outcomes = append(outcomes, o); i > 0 {
				bestCold, bestWarm = min(bestCold, o.cold.seconds), min(bestWarm, o.warm.seconds)
			}
			if w.units == 50 && w.ways[0] == withTfcache {
				bars = append(bars, bar{w.title, o})
			}
		}
		row("", "**ratio to the best peer**", "**"+ratio(outcomes[0].cold.seconds, bestCold)+"**", "**"+ratio(outcomes[0].warm.seconds, bestWarm)+"**", "", "")
	}
	bed.In(testbed.Checkout(b)).Write("docs/images/init.svg", chart(bars))
}

// downloadAlone fetches the three archives in enough ranges to fill the line, and keeps nothing.
func downloadAlone(b *testing.B, bed *testbed.Bed) sample {
	const ranges = 4
	client, start := http.Client{Transport: bed.Registry.Transport()}, time.Now()
	var downloads sync.WaitGroup
	for kind, version := range map[string]string{"aws": awsVersion, "null": "3.3.0", "random": "3.9.0"} {
		size := len(bed.Registry.Archive("hashicorp/"+kind, version, standin.ThisPlatform))
		address := fmt.Sprintf("https://%s/files/providers/hashicorp/%s/%s/terraform-provider-%[2]s_%[3]s_%s.zip", standin.ReleasesHost, kind, version, standin.ThisPlatform)
		for i := range ranges {
			downloads.Go(func() {
				if err := discard(&client, address, fmt.Sprintf("bytes=%d-%d", i*size/ranges, (i+1)*size/ranges-1)); err != nil {
					b.Error(err)
				}
			})
		}
	}
	downloads.Wait()
	return sample{seconds: time.Since(start).Seconds()}
}

// discard reads a file, or a range of it, to its end.
func discard(client *http.Client, address, span string) error {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	if span != "" {
		request.Header.Set("Range", span)
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", address, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// BenchmarkShapes shows what the estate's size and its lock files cost tfcache.
func BenchmarkShapes(b *testing.B) {
	bed := awsBed(b)
	complete := lockBy(b, bed, awsUnit, "tofu", "init")
	mac := lockBy(b, bed, awsUnit, "tofu", "providers", "lock", "-platform=darwin_arm64")
	bed.Registry.SetLine(officeLine)
	run := func(units int, lock string, flags ...string) sample {
		files := map[string]string{"main.tf": awsUnit}
		if lock != "" {
			files[lockFile] = lock
		}
		return measure(b, checkout(b, bed, units, files), append(tfcache("run", "tofu", "--", "init"), flags...))
	}
	row := table("tfcache on OpenTofu", "Time", "Ratio to the warm 50", "Runner's peak memory")
	cold := run(50, complete)
	base := median(func() sample { return run(50, complete) })
	show := func(title string, s sample) {
		row(title, seconds(s), ratio(s.seconds, base.seconds), megabytes(s.residentMB))
	}
	show("50 units, cold", cold)
	show("50 units, warm", base)
	show("no lock files", median(func() sample { return run(50, "") }))
	show("lock files made on a Mac", median(func() sample { return run(50, mac) }))
	show("no lock files, `-backend=false`", median(func() sample { return run(50, "", "-backend=false") }))
	show("500 units, warm", median(func() sample { return run(500, complete) }))
}

// BenchmarkLock adds two platforms to 50 lock files, from an empty cache.
func BenchmarkLock(b *testing.B) {
	bed := awsBed(b)
	files := map[string]string{"main.tf": awsUnit, lockFile: lockBy(b, bed, awsUnit, "tofu", "init")}
	bed.Registry.SetLine(officeLine)
	platforms := []string{"--platform=" + standin.ThisPlatform, "--platform=darwin_arm64", "--platform=windows_amd64"}
	ours := measure(b, checkout(b, bed, 50, files), tfcache("lock", "tofu", platforms...))
	lock := bed.Read("estate/u49/" + lockFile)
	loop := measure(b, checkout(b, bed, 50, files), eachUnit("tofu", "providers lock "+platforms[0]+" "+platforms[1]+" "+platforms[2]))
	if bed.Read("estate/u49/"+lockFile) != lock {
		b.Fatal("the lock files differ")
	}
	table("Work", "`tfcache lock`", "`tofu providers lock` in each", "Ratio")(
		"50 units, three platforms, cold", seconds(ours), seconds(loop), ratio(ours.seconds, loop.seconds))
}
