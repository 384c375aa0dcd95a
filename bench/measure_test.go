package bench

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const (
	parallelism = "4"
	awsVersion  = "6.46.0"
	lockFile    = ".terraform.lock.hcl"
)

// officeLine is the network to the registry.
var officeLine = standin.Line{BytesPerSecond: 50e6, ConnectionBytesPerSecond: 25e6, RoundTrip: 20 * time.Millisecond}

// awsUnit is a root module with the three providers of awsBed.
var awsUnit = testbed.Requires("hashicorp/aws ~> 6.0", "hashicorp/null ~> 3.2", "hashicorp/random") + testbed.LocalBackend

// awsBed publishes the real AWS provider, and the test provider as two small ones.
func awsBed(b *testing.B) *testbed.Bed {
	bed := testbed.New(b)
	for _, provider := range []standin.Provider{
		{Address: "hashicorp/aws", Version: awsVersion, Program: testbed.AWSProvider(b)},
		{Address: "hashicorp/null", Version: "3.3.0", Program: testbed.Widget(b)},
		{Address: "hashicorp/random", Version: "3.9.0", Program: testbed.Widget(b)},
	} {
		testbed.Must(b, bed.Registry.Publish(provider))
	}
	return bed
}

// checkout makes a fresh estate of units that each hold files.
func checkout(b *testing.B, bed *testbed.Bed, units int, files map[string]string) testbed.Shell {
	testbed.Must(b, os.RemoveAll(bed.Path("estate")))
	for n := range units {
		for name, text := range files {
			bed.Write(fmt.Sprintf("estate/u%d/%s", n, name), text)
		}
	}
	return bed.In("estate")
}

// lockBy returns the lock file that a command leaves in a unit of its own.
func lockBy(b *testing.B, bed *testbed.Bed, unit string, command ...string) string {
	shell := checkout(b, bed, 1, map[string]string{"main.tf": unit}).In("u0")
	shell.OK(command[0], command[1:]...)
	return shell.Read(lockFile)
}

// eachUnit is the shell loop that people write without a runner.
func eachUnit(client, args string) []string {
	return []string{"sh", "-c", "ls | xargs -P " + parallelism + ` -I@ "$0" -chdir=@ ` + args, client}
}

func terragruntAll(client string, args ...string) []string {
	return append([]string{"terragrunt", "run", "--all", "--non-interactive", "--tf-path", client, "--parallelism", parallelism}, args...)
}

func tfcache(command, client string, args ...string) []string {
	return append([]string{"tfcache", command, "--tf-path", client, "--parallelism", parallelism}, args...)
}

// sample is one run of a command.
type sample struct {
	seconds    float64
	residentMB float64 // the peak of the command's own process, without its children
}

// measure runs a command that must succeed.
func measure(b *testing.B, shell testbed.Shell, command []string) sample {
	shell.OK("sync") // so that the last run's writes do not slow this one
	start := time.Now()
	process := shell.Start(command[0], command[1:]...)
	var s sample
	for running := true; running; {
		s.residentMB = max(s.residentMB, peakResidentMB(process.Pid))
		select {
		case <-process.Done():
			running = false
		case <-time.After(50 * time.Millisecond):
		}
	}
	s.seconds = time.Since(start).Seconds()
	if result := process.Wait(); result.Exit != 0 {
		b.Fatal(result)
	}
	return s
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func peakResidentMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return number(peakLine, string(status)) * 1024 / 1e6
}

// number is what a pattern's group matches, or zero.
func number(pattern *regexp.Regexp, text string) float64 {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

// median repeats a run three times, unless it is long enough to be steady.
func median(run func() sample) sample {
	samples := []sample{run()}
	if samples[0].seconds < 8 {
		samples = append(samples, run(), run())
	}
	slices.SortFunc(samples, func(a, b sample) int { return int(1e6 * (a.seconds - b.seconds)) })
	return samples[len(samples)/2]
}

// table prints the head of a Markdown table, and returns a function that prints a row.
func table(columns ...string) func(cells ...string) {
	row := func(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
	fmt.Println()
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
	return row
}

func seconds(s sample) string { return fmt.Sprintf("%.3g s", s.seconds) }

func ratio(a, b float64) string { return fmt.Sprintf("%.3g×", a/b) }

func megabytes(mb float64) string { return fmt.Sprintf("%.0f MB", mb) }
