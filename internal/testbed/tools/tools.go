// Package tools pins the outside programs that the tests, the demo and the
// benchmarks run, and says where they are kept: in .tools, at the top of the
// checkout. The fetch command installs them.
package tools

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Tool is one pinned program.
type Tool struct {
	Name    string // its folder in .tools, and its name for the fetch command
	Program string // a pattern for its file, below that folder
	Version string
	Conda   string // its package in conda-forge

	// Release and Checksums are the makers' download and its checksum file, if
	// they publish a build. The fetch command fills in the braces.
	Release, Checksums string
	// Whole says that the program needs the rest of its release beside it.
	Whole bool

	// NPM is its package in npm, for a tool that [Node] runs. What that package
	// depends on is pinned by the file that [Tool.NPMLock] names.
	NPM string
	// GoPackage is its main package, for a tool that go.mod names and pins.
	GoPackage string
}

const github = "https://github.com/"

// The pinned programs.
var (
	OpenTofu    = openTofu("tofu", "1.11.5")
	OldOpenTofu = openTofu("old-tofu", "1.9.1")
	Terraform   = terraform("terraform", "1.15.5")
	// Only the comparisons with a plain client, and a benchmark, run these two.
	OldestTerraform = terraform("terraform-1.5", "1.5.7")
	OldTerraform    = terraform("terraform-1.14", "1.14.9")

	Terragrunt = released("terragrunt", "bin/terragrunt", "1.0.6", "terragrunt",
		github+"gruntwork-io/terragrunt/releases/download/v{v}/terragrunt_{os}_{arch}",
		github+"gruntwork-io/terragrunt/releases/download/v{v}/SHA256SUMS")
	MinIO = Tool{Name: "minio", Program: "bin/minio", Version: "2025.01.20.14.49.07", Conda: "minio-server"}
	Helm  = released("helm", "bin/helm", "4.2.0", "kubernetes-helm",
		"https://get.helm.sh/helm-v{v}-{os}-{arch}.tar.gz",
		"https://get.helm.sh/helm-v{v}-{os}-{arch}.tar.gz.sha256sum")
	Actionlint = released("actionlint", "bin/actionlint", "1.7.12", "actionlint",
		github+"rhysd/actionlint/releases/download/v{v}/actionlint_{v}_{os}_{arch}.tar.gz",
		github+"rhysd/actionlint/releases/download/v{v}/actionlint_{v}_checksums.txt")
	Compose = released("docker-compose", "bin/docker-compose", "5.5.1", "docker-compose",
		github+"docker/compose/releases/download/v{v}/docker-compose-{os}-{uname}",
		github+"docker/compose/releases/download/v{v}/checksums.txt")
	GolangciLint = released("golangci-lint", "bin/golangci-lint", "2.12.2", "golangci-lint",
		github+"golangci/golangci-lint/releases/download/v{v}/golangci-lint-{v}-{os}-{arch}.tar.gz",
		github+"golangci/golangci-lint/releases/download/v{v}/golangci-lint-{v}-checksums.txt")
	GoReleaser = released("goreleaser", "bin/goreleaser", "2.11.2", "goreleaser",
		github+"goreleaser/goreleaser/releases/download/v{v}/goreleaser_{Os}_{machine}.tar.gz",
		github+"goreleaser/goreleaser/releases/download/v{v}/checksums.txt")
	AWSProvider = released("aws-provider", "plugins/*/*/aws/*/*/terraform-provider-aws*", "6.46.0", "terraform-provider-aws",
		"https://releases.hashicorp.com/terraform-provider-aws/{v}/terraform-provider-aws_{v}_{os}_{arch}.zip",
		"https://releases.hashicorp.com/terraform-provider-aws/{v}/terraform-provider-aws_{v}_SHA256SUMS")
	GitLFS = released("git-lfs", "bin/git-lfs", "3.7.1", "git-lfs",
		github+"git-lfs/git-lfs/releases/download/v{v}/git-lfs-{os}-{arch}-v{v}.tar.gz",
		github+"git-lfs/git-lfs/releases/download/v{v}/sha256sums.asc")
	Nginx      = Tool{Name: "nginx", Program: "bin/nginx", Version: "1.31.1", Conda: "nginx"}
	PostgreSQL = Tool{Name: "postgresql", Program: "bin/postgres", Version: "18.6", Conda: "postgresql"}
	Wrk        = Tool{Name: "wrk", Program: "bin/wrk", Version: "4.2.0", Conda: "wrk"}

	Node = Tool{Name: "node", Program: "bin/node", Version: "22.22.3", Conda: "nodejs", Whole: true,
		Release:   "https://nodejs.org/dist/v{v}/node-v{v}-{os}-{x64}.tar.gz",
		Checksums: "https://nodejs.org/dist/v{v}/SHASUMS256.txt"}
	Azurite      = Tool{Name: "azurite", Program: "node_modules/azurite/dist/src/blob/main.js", Version: "3.37.0", NPM: "azurite"}
	OIDCProvider = Tool{Name: "oidc-provider", Program: "node_modules/oidc-provider/lib/index.js", Version: "9.16.1", NPM: "oidc-provider"}
	FakeGCS      = Tool{Name: "fake-gcs-server", Program: "bin/fake-gcs-server", Version: "1.56.1", GoPackage: "github.com/fsouza/fake-gcs-server"}
)

// Package is one build of a conda-forge package.
type Package struct{ URL, SHA256 string }

// PackageFor returns the build that can be fetched with no micromamba, for a tool
// that needs no library and whose makers publish none. platform is like "linux_amd64".
func (t Tool) PackageFor(platform string) (_ Package, pinned bool) {
	if t != MinIO || platform != "linux_amd64" {
		return Package{}, false
	}
	return Package{
		URL:    "https://conda.anaconda.org/conda-forge/linux-64/minio-server-" + t.Version + "-hbcca054_1.conda",
		SHA256: "64ec235861580506d91aea596e7459afe2587322567246a35b247318606db43b",
	}, true
}

// released is a tool that its makers ship as one file.
func released(name, program, version, conda, release, checksums string) Tool {
	return Tool{Name: name, Program: program, Version: version, Conda: conda, Release: release, Checksums: checksums}
}

func openTofu(name, version string) Tool {
	const base = github + "opentofu/opentofu/releases/download/v{v}/tofu_{v}_"
	return released(name, "bin/tofu", version, "opentofu", base+"{os}_{arch}.zip", base+"SHA256SUMS")
}

func terraform(name, version string) Tool {
	const base = "https://releases.hashicorp.com/terraform/{v}/terraform_{v}_"
	return released(name, "bin/terraform", version, "terraform", base+"{os}_{arch}.zip", base+"SHA256SUMS")
}

// All lists every pinned program.
func All() []Tool {
	return []Tool{
		OpenTofu, OldOpenTofu, Terraform, OldestTerraform, OldTerraform, Terragrunt,
		Helm, Actionlint, Compose, GolangciLint, GoReleaser, AWSProvider, GitLFS, Nginx, PostgreSQL, Wrk,
		MinIO, FakeGCS, Azurite, Node, OIDCProvider,
	}
}

// Checkout returns the top of the checkout that the working folder is in.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			err = errors.New("no go.mod in or above the working folder; run this inside the tfcache checkout")
		}
	}
	return "", err
}

// Dir is the tool's folder in a checkout.
func (t Tool) Dir(checkout string) string { return filepath.Join(checkout, ".tools", t.Name) }

// NPMLock is the lock file of a tool that comes from npm.
func (t Tool) NPMLock(checkout string) string {
	return filepath.Join(checkout, "internal", "testbed", "tools", "npm", t.Name+".lock.json")
}

// Stamp is the file that holds the version, once an installation is whole.
func (t Tool) Stamp(checkout string) string { return filepath.Join(t.Dir(checkout), "pinned-version") }

// Path returns the installed program, or an error that says how to get it.
func (t Tool) Path(checkout string) (string, error) {
	stamp, _ := os.ReadFile(t.Stamp(checkout))
	found, _ := fs.Glob(os.DirFS(t.Dir(checkout)), t.Program)
	if string(stamp) != t.Version || len(found) == 0 {
		return "", fmt.Errorf("%s %s is not installed; run: go run ./internal/testbed/tools/fetch %s", t.Name, t.Version, t.Name)
	}
	return filepath.Join(t.Dir(checkout), found[0]), nil
}
