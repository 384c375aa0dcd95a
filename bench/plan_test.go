package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
)

// plannedResources are of twenty types. Planning them from no state calls no API.
var plannedResources = [][2]string{
	{"aws_vpc", `cidr_block = "10.1.0.0/16"`},
	{"aws_subnet", "vpc_id = aws_vpc.it.id\ncidr_block = \"10.1.2.0/24\""},
	{"aws_internet_gateway", "vpc_id = aws_vpc.it.id"},
	{"aws_route_table", "vpc_id = aws_vpc.it.id"},
	{"aws_route_table_association", "subnet_id = aws_subnet.it.id\nroute_table_id = aws_route_table.it.id"},
	{"aws_network_acl", "vpc_id = aws_vpc.it.id"},
	{"aws_security_group", "vpc_id = aws_vpc.it.id"},
	{"aws_eip", `domain = "vpc"`},
	{"aws_nat_gateway", "subnet_id = aws_subnet.it.id\nallocation_id = aws_eip.it.id"},
	{"aws_iam_user", `name = "bench"`},
	{"aws_iam_group", `name = "bench"`},
	{"aws_s3_bucket", `bucket = "bench"`},
	{"aws_s3_bucket_public_access_block", "bucket = aws_s3_bucket.it.id"},
	{"aws_kms_key", "enable_key_rotation = true"},
	{"aws_sqs_queue", `name = "bench"`},
	{"aws_sns_topic", `name = "bench"`},
	{"aws_cloudwatch_log_group", "retention_in_days = 7"},
	{"aws_ecr_repository", `name = "bench"`},
	{"aws_secretsmanager_secret", `name = "bench"`},
	{"aws_route53_zone", `name = "bench.test"`},
}

// plannedUnit spreads the resources over a provider configuration for each region.
func plannedUnit(regions ...string) string {
	unit := testbed.Requires("hashicorp/aws ~> 6.0") + testbed.LocalBackend
	for _, region := range regions {
		unit += testbed.AWSProviderBlock(region, region)
	}
	for i, resource := range plannedResources {
		unit += fmt.Sprintf("resource %q \"it\" {\nprovider = aws.%s\n%s\n}\n", resource[0], regions[i%len(regions)], resource[1])
	}
	return unit
}

// planBed gives the AWS provider made-up keys, and a closed port on loopback as its only endpoint.
func planBed(b *testing.B) *testbed.Bed {
	bed := awsBed(b)
	bed.Shell = bed.With("AWS_ACCESS_KEY_ID=bench", "AWS_SECRET_ACCESS_KEY=bench", "AWS_ENDPOINT_URL=http://127.0.0.1:1")
	return bed
}

// BenchmarkPlan works on eight units that are initialised already.
func BenchmarkPlan(b *testing.B) {
	const units = 8
	bed := planBed(b)
	row := table("Client", "Work in 8 units", "Plain client", "tfcache", "Ratio")
	for _, client := range []string{"tofu", "terraform"} {
		var estate testbed.Shell
		initialise := func(unit string) {
			testbed.Must(b, os.RemoveAll(bed.CacheDir))
			estate = checkout(b, bed, units, map[string]string{"main.tf": unit})
			measure(b, estate, tfcache("run", client, "--", "init"))
		}
		repeated := func(command []string) sample { return median(func() sample { return measure(b, estate, command) }) }
		show := func(work string, plain, ours sample) {
			row(client, work, seconds(plain), seconds(ours), ratio(ours.seconds, plain.seconds))
		}
		plainPlan, plan := eachUnit(client, "plan -out=plan"), tfcache("run", client, "--", "plan", "-out=plan")
		comparePlans := func(title string) {
			plain := measure(b, estate, plainPlan)
			want := plannedChanges(estate, client)
			show(title+", the first on a machine", plain, measure(b, estate, plan))
			show(title, plain, repeated(plan))
			show(title+", beneath `exec`", plain, repeated(append(tfcache("exec", client, "--"), plainPlan...)))
			if plannedChanges(estate, client) != want {
				b.Fatal("the plans differ")
			}
		}

		initialise(plannedUnit("us-east-1", "eu-west-1", "ap-south-1"))
		comparePlans("`plan` with three aliases")
		initialise(plannedUnit("us-east-1"))
		comparePlans("`plan`")
		show("`validate`", measure(b, estate, eachUnit(client, "validate")), repeated(tfcache("run", client, "--", "validate")))
		show("`show -json` of a plan", measure(b, estate, eachUnit(client, "show -json plan")), repeated(tfcache("run", client, "--", "show", "-json", "plan")))
		plainMB, ourMB := peakMemoryMB(b, estate, plainPlan), peakMemoryMB(b, estate, plan)
		row(client, "Peak memory of `plan`", megabytes(plainMB), megabytes(ourMB), ratio(ourMB, plainMB))

		initialise(testbed.Requires("acme/widget") + testbed.LocalBackend + `resource "widget_thing" "it" { name = "it" }`)
		show("`plan` with a small provider, against `--fast-plan=false`",
			repeated(tfcache("run", client, "--fast-plan=false", "--", "plan", "-out=plan")), repeated(plan))
	}
}

var changesInPlan = regexp.MustCompile(`"resource_changes":.*"configuration":`)

func plannedChanges(estate testbed.Shell, client string) string {
	return changesInPlan.FindString(estate.In("u0").OK(client, "show", "-json", "plan").Stdout)
}

// BenchmarkCheckoutToPlan goes from a fresh checkout of fifty units to a finished plan, with a warm cache.
func BenchmarkCheckoutToPlan(b *testing.B) {
	bed := planBed(b)
	files := map[string]string{"main.tf": plannedUnit("us-east-1")}
	files[lockFile] = lockBy(b, bed, files["main.tf"], tfcache("run", "tofu", "--", "init")...)
	warmed := func(command []string) sample {
		measure(b, checkout(b, bed, 1, files), command)
		return measure(b, checkout(b, bed, 50, files), command)
	}
	ours := warmed(tfcache("run", "tofu", "--", "plan"))
	files["terragrunt.hcl"] = ""
	terragrunt := terragruntAll("tofu", "--", "plan")
	beneath, alone := warmed(append(tfcache("exec", "tofu", "--"), terragrunt...)), warmed(terragrunt)

	row := table("From a checkout of 50 units to their plans", "Time", "Ratio")
	row("Terragrunt, with its automatic plugin cache", seconds(alone), ratio(alone.seconds, alone.seconds))
	row("`tfcache run -- plan`", seconds(ours), ratio(ours.seconds, alone.seconds))
	row("Terragrunt beneath `tfcache exec`", seconds(beneath), ratio(beneath.seconds, alone.seconds))
}

// peakMemoryMB runs a command, and returns the most that it and all its children
// held at once. Looking slows them, so this run is not timed.
func peakMemoryMB(b *testing.B, shell testbed.Shell, command []string) (peak float64) {
	process := shell.Start(command[0], command[1:]...)
	for {
		peak = max(peak, familyMemoryMB(fmt.Sprint(process.Pid)))
		select {
		case <-time.After(50 * time.Millisecond):
		case <-process.Done():
			if result := process.Wait(); result.Exit != 0 {
				b.Fatal(result)
			}
			return peak
		}
	}
}

// proportionalLine counts a page that processes share once among them all.
var proportionalLine = regexp.MustCompile(`Pss:\s*(\d+) kB`)

func familyMemoryMB(pid string) float64 {
	rollup, _ := os.ReadFile("/proc/" + pid + "/smaps_rollup")
	total := number(proportionalLine, string(rollup)) * 1024 / 1e6
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, thread := range threads {
		children, _ := os.ReadFile(thread)
		for child := range strings.FieldsSeq(string(children)) {
			total += familyMemoryMB(child)
		}
	}
	return total
}
