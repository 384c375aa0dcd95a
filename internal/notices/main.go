// Notices prints the licences and notices of every library that is linked into
// tfcache on any released system. A release runs it, from the top of the checkout.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const preface = `tfcache is built with the libraries below, whose licences and notices follow.
Each is used unchanged. To get the source of one, run "go mod download -json NAME@VERSION";
that of Go itself is at https://go.dev/dl/.
`

// noticeName matches LICENSE, NOTICE.txt, COPYING, MIT-LICENSE, LICENSE-APACHE and their like.
var noticeName = regexp.MustCompile(`(?i)^([a-z0-9]+[-_.])*(un)?(licen[cs]es?|copying|copyright|notices?|patents)([-_.].*)?$`)

// library is a module, or Go's own library.
type library struct {
	Path, Version, Dir string
	Main               bool
}

// linkedPackage is what "go list" says of a package. Module is nil for one of Go's own.
type linkedPackage struct {
	Dir    string
	Module *library
}

func main() {
	packages, err := linked()
	if err == nil {
		err = write(os.Stdout, packages)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "notices:", err)
		os.Exit(1)
	}
}

func runGo(env []string, args ...string) ([]byte, error) {
	command := exec.Command("go", args...)
	command.Env, command.Stderr = append(os.Environ(), env...), os.Stderr
	return command.Output()
}

// linked lists the packages of the builds that .goreleaser.yaml makes.
func linked() (packages []linkedPackage, _ error) {
	settings, err := runGo(nil, "env", "-json", "GOVERSION", "GOROOT")
	var toolchain struct{ GoVersion, GoRoot string }
	if err := errors.Join(err, json.Unmarshal(settings, &toolchain)); err != nil {
		return nil, err
	}
	standard := &library{Path: "Go", Version: toolchain.GoVersion, Dir: toolchain.GoRoot}
	for _, system := range []string{"linux", "darwin", "windows"} {
		for _, arch := range []string{"amd64", "arm64"} {
			listed, err := runGo([]string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + arch},
				"list", "-deps", "-buildvcs=false", "-tags", "disable_grpc_modules", "-json=Dir,Module", "./cmd/tfcache")
			if err != nil {
				return nil, fmt.Errorf("listing the packages for %s_%s: %w", system, arch, err)
			}
			for decoder := json.NewDecoder(bytes.NewReader(listed)); decoder.More(); {
				var p linkedPackage
				if err := decoder.Decode(&p); err != nil {
					return nil, err
				}
				if p.Module == nil {
					p.Module = standard
				}
				packages = append(packages, p)
			}
		}
	}
	return packages, nil
}

// write prints each library's files. Code that a library has copied in keeps a licence of
// its own, so every folder from a linked package up to the library's top is searched.
func write(out io.Writer, packages []linkedPackage) error {
	folders := map[library]map[string]bool{}
	for _, p := range packages {
		if p.Module.Main {
			continue
		}
		if folders[*p.Module] == nil {
			folders[*p.Module] = map[string]bool{p.Module.Dir: true}
		}
		for dir := p.Dir; len(dir) > len(p.Module.Dir); dir = filepath.Dir(dir) {
			folders[*p.Module][dir] = true
		}
	}
	text := bytes.NewBufferString(preface)
	var failures error
	for _, l := range slices.SortedFunc(maps.Keys(folders), func(a, b library) int { return strings.Compare(a.Path, b.Path) }) {
		failures = errors.Join(failures, l.write(text, slices.Sorted(maps.Keys(folders[l]))))
	}
	if failures != nil {
		return failures
	}
	_, err := text.WriteTo(out)
	return err
}

func (l library) write(text *bytes.Buffer, folders []string) error {
	before := text.Len()
	for _, dir := range folders {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if entry.IsDir() || !noticeName.MatchString(entry.Name()) || filepath.Ext(entry.Name()) == ".go" {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			name := filepath.ToSlash(path[len(l.Dir)+1:])
			fmt.Fprintf(text, "\n%s\n%s %s: %s\n\n%s\n", strings.Repeat("=", 78), l.Path, l.Version, name, bytes.TrimRight(content, "\r\n"))
		}
	}
	if text.Len() == before {
		return fmt.Errorf("%s %s has no licence file in %s; find out its terms before you release it", l.Path, l.Version, l.Dir)
	}
	return nil
}
