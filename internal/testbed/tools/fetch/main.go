// Command fetch installs the pinned tools that it is given the names of, unless
// they are there already: from conda-forge where micromamba is present, else
// from the makers' releases, checked against their published checksums. MinIO's
// makers no longer publish one, so its conda-forge package is then fetched directly.
// A few tools come from npm, or are built from this module's own requirements.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/go-getter"

	"github.com/tfcache/tfcache/internal/testbed/tools"
)

func main() {
	if err := fetchAll(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "fetch:", err)
		os.Exit(1)
	}
}

func fetchAll(ctx context.Context, names []string) error {
	checkout, err := tools.Checkout()
	if err != nil {
		return err
	}
	for _, name := range names {
		i := slices.IndexFunc(tools.All(), func(t tools.Tool) bool { return t.Name == name })
		if i < 0 {
			return fmt.Errorf("no tool named %q is pinned in internal/testbed/tools", name)
		}
		err := install(ctx, tools.All()[i], checkout, channelOf(tools.All()[i], checkout))
		if errors.Is(err, errNoBuild) && os.Getenv("CI") != "true" {
			fmt.Fprintf(os.Stderr, "What needs %s will be skipped: %v\n", name, err)
		} else if err != nil {
			return fmt.Errorf("installing %s: %w", name, err)
		}
	}
	return nil
}

// A channel fills a folder with a tool.
type channel func(ctx context.Context, tool tools.Tool, dir string) error

func channelOf(tool tools.Tool, checkout string) channel {
	_, noMicromamba := exec.LookPath("micromamba")
	switch {
	case tool.NPM != "":
		return func(ctx context.Context, tool tools.Tool, dir string) error { return fromNPM(ctx, tool, dir, checkout) }
	case tool.GoPackage != "":
		return fromSource
	case noMicromamba != nil:
		return fromMakers
	default:
		return fromConda
	}
}

func install(ctx context.Context, tool tools.Tool, checkout string, from channel) error {
	if _, err := tool.Path(checkout); err == nil {
		return nil
	}
	fmt.Fprintln(os.Stderr, "fetching", tool.Name, tool.Version)
	if err := os.RemoveAll(tool.Dir(checkout)); err != nil {
		return err
	}
	if err := from(ctx, tool, tool.Dir(checkout)); err != nil {
		return err
	}
	if err := os.WriteFile(tool.Stamp(checkout), []byte(tool.Version), 0o644); err != nil {
		return err
	}
	_, err := tool.Path(checkout)
	return err
}

func fromConda(ctx context.Context, tool tools.Tool, dir string) error {
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
	if tool.Release != "" && !tool.Whole {
		args = append(args, "--no-deps") // a program that its makers ship alone needs nothing beside it
	}
	return run(exec.CommandContext(ctx, "micromamba", append(args, tool.Conda+"="+tool.Version)...))
}

// fromSource builds with the tag that tfcache is built with, so that the two
// share most of their compiled packages.
func fromSource(ctx context.Context, tool tools.Tool, dir string) error {
	return run(exec.CommandContext(ctx, "go", "build", "-tags=disable_grpc_modules", "-ldflags=-s -w", "-o", filepath.Join(dir, tool.Program), tool.GoPackage))
}

// fromNPM installs exactly what the tool's lock file says, and runs none of the packages' scripts.
func fromNPM(ctx context.Context, tool tools.Tool, dir, checkout string) error {
	if err := install(ctx, tools.Node, checkout, channelOf(tools.Node, checkout)); err != nil {
		return err
	}
	lock, err := os.ReadFile(tool.NPMLock(checkout))
	if err != nil {
		return err
	}
	manifest := fmt.Appendf(nil, `{"dependencies": {%q: %q}}`, tool.NPM, tool.Version)
	err = errors.Join(os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "package.json"), manifest, 0o644),
		os.WriteFile(filepath.Join(dir, "package-lock.json"), lock, 0o644))
	if err != nil {
		return err
	}
	node := tools.Node.Dir(checkout)
	command := exec.CommandContext(ctx, filepath.Join(node, tools.Node.Program), filepath.Join(node, "lib/node_modules/npm/bin/npm-cli.js"),
		"ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")
	command.Dir = dir
	return run(command)
}

func run(command *exec.Cmd) error {
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	return command.Run()
}

var errNoBuild = errors.New("its makers publish no build; install micromamba, and it will come from conda-forge")

func fromMakers(ctx context.Context, tool tools.Tool, dir string) error {
	if build, pinned := tool.PackageFor(runtime.GOOS + "_" + runtime.GOARCH); pinned {
		return unpackConda(ctx, build, dir)
	}
	if tool.Release == "" {
		return errNoBuild
	}
	fill := strings.NewReplacer(
		"{v}", tool.Version, "{os}", runtime.GOOS, "{arch}", runtime.GOARCH,
		"{Os}", strings.ToUpper(runtime.GOOS[:1])+runtime.GOOS[1:],
		"{machine}", strings.Replace(runtime.GOARCH, "amd64", "x86_64", 1),
		"{x64}", strings.Replace(runtime.GOARCH, "amd64", "x64", 1),
		"{uname}", strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(runtime.GOARCH),
	).Replace
	unpacked := filepath.Join(dir, "download")
	source := fill(tool.Release) + "?checksum=" + url.QueryEscape("file:"+fill(tool.Checksums))
	if tool.Whole { // "//*" is the one folder at the top of the archive
		return getter.Get(dir, strings.Replace(source, "?", "//*?", 1), getter.WithContext(ctx))
	}
	if err := getter.GetAny(unpacked, source, getter.WithContext(ctx)); err != nil {
		return err
	}
	program, err := findProgram(unpacked, strings.TrimSuffix(path.Base(tool.Program), "*"))
	if err != nil {
		return err
	}
	target := filepath.Join(dir, strings.ReplaceAll(tool.Program, "*", "_"))
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	if err := os.Rename(program, target); err != nil {
		return err
	}
	return os.Chmod(target, 0o755)
}

// unpackConda fetches a .conda file, which is a zip with the package's files in a tarball.
func unpackConda(ctx context.Context, build tools.Package, dir string) error {
	unpacked := filepath.Join(dir, "download")
	defer os.RemoveAll(unpacked)
	if err := getter.Get(unpacked, build.URL+"?archive=zip&checksum=sha256:"+build.SHA256, getter.WithContext(ctx)); err != nil {
		return err
	}
	tarball := "pkg-" + strings.TrimSuffix(path.Base(build.URL), ".conda") + ".tar.zst"
	return new(getter.TarZstdDecompressor).Decompress(dir, filepath.Join(unpacked, tarball), true, 0)
}

// findProgram returns the largest file whose name begins with name: a release
// may also hold a manual page or completions of that name.
func findProgram(dir, name string) (string, error) {
	var program string
	var largest int64
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasPrefix(entry.Name(), name) {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Size() > largest {
			program, largest = file, info.Size()
		}
		return err
	})
	if err == nil && program == "" {
		err = fmt.Errorf("the release holds no file named %s", name)
	}
	return program, err
}
