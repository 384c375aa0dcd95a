package pick

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// pin is what one version file says of one product.
type pin struct {
	file    string
	product Product // empty for one of otherManagersFiles, whose version is its whole text
	// version is as written: "1.9.8", "1.9", "latest" or anything else that a
	// version manager takes.
	version string
	// err is set, with no product, for a file that cannot be read.
	err error
}

// versionFiles lists the files of a folder that can name a client, those that
// win first. The names are patterns, and mise's are in its own order.
func versionFiles(miseEnv string) []string {
	names := []string{".opentofu-version", ".terraform-version"}
	variants := []string{".local", ""}
	for env := range strings.FieldsFuncSeq(miseEnv, func(r rune) bool { return r == ',' }) {
		variants = slices.Insert(variants, 0, "."+env+".local", "."+env)
	}
	for _, variant := range variants {
		for _, stem := range []string{".mise", "mise", "mise/config", ".mise/config", ".config/mise", ".config/mise/config"} {
			names = append(names, stem+variant+".toml")
		}
	}
	return slices.Concat(names, []string{".config/mise/conf.d/*.toml", ".tool-versions"}, otherManagersFiles)
}

// otherManagersFiles choose no product, but units that differ in them may get other versions.
var otherManagersFiles = []string{".tfswitchrc", ".tfswitch.toml", ".prototools", "aqua.yaml", "aqua.yml", ".aqua.yaml", ".aqua.yml", "aqua/aqua.yaml", ".aqua/aqua.yaml"}

// pinsAbove returns the pins in a unit's folder and above it, the nearest first.
// Like a version manager, it starts from where the folder really is.
func (p *Picker) pinsAbove(ctx context.Context, u unit) (folders [][]pin) {
	dir, miseEnv := userpath.Physical(u.root), client.Env(u.call.Env).Get("MISE_ENV")
	for ; ; dir = filepath.Dir(dir) {
		// The only error is the context's, which the question to the client meets too.
		pins, _ := p.pins.Do(ctx, dir+"\x00"+miseEnv, func() ([]pin, error) { return pinsIn(dir, miseEnv), nil })
		if len(pins) > 0 {
			folders = append(folders, pins)
		}
		if dir == filepath.Dir(dir) {
			return folders
		}
	}
}

// nearestProduct returns the product of the nearest folder that names one. A
// folder that names both leaves the choice open.
func nearestProduct(folders [][]pin) (evidence, error) {
	for _, pins := range folders {
		var first evidence
		for _, pin := range pins {
			switch {
			case pin.err != nil:
				return evidence{}, pin.unreadable()
			case pin.product != "" && first.product == "":
				first = evidence{pin.product, pin.file}
			case pin.product != "" && pin.product != first.product:
				return evidence{}, nil
			}
		}
		if first.product != "" {
			return first, nil
		}
	}
	return evidence{}, nil
}

func pinsIn(dir, miseEnv string) (pins []pin) {
	for _, pattern := range versionFiles(miseEnv) {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // a MISE_ENV that is a bad pattern names no file
		for _, name := range names {
			file := filepath.Join(dir, name)
			found, err := readPins(file)
			if err != nil {
				found = []pin{{err: err}}
			}
			for _, pin := range found {
				pin.file = file
				pins = append(pins, pin)
			}
		}
	}
	return pins
}

func readPins(file string) ([]pin, error) {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return nil, nil // a version manager passes over it too
	}
	text, err := userfile.ReadText(file, userfile.Settings)
	if err != nil {
		return nil, userfile.Cause(err)
	}
	if slices.Contains(otherManagersFiles, filepath.Base(file)) {
		return []pin{{version: string(text)}}, nil
	}
	switch filepath.Base(file) {
	case ".opentofu-version":
		return []pin{{product: OpenTofu, version: firstLine(text)}}, nil
	case ".terraform-version":
		return []pin{{product: Terraform, version: firstLine(text)}}, nil
	case ".tool-versions":
		return parseToolVersions(text), nil
	}
	return parseMise(text)
}

// lines returns the lines that hold more than a comment, without their comments.
func lines(text []byte) (all []string) {
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line != "" {
			all = append(all, line)
		}
	}
	return all
}

func firstLine(text []byte) string { return append(lines(text), "")[0] }

// parseToolVersions reads asdf's lines, which are like "terraform 1.9.8".
func parseToolVersions(text []byte) (pins []pin) {
	for _, line := range lines(text) {
		words := strings.Fields(line)
		if product := productOfTool(words[0]); product != "" {
			pins = append(pins, pin{product: product, version: strings.Join(words[1:], " ")})
		}
	}
	return pins
}

func parseMise(text []byte) (pins []pin, _ error) {
	var config struct {
		// A value is a version, a table with a version, or a list of either.
		Tools map[string]any `toml:"tools"`
	}
	if err := toml.Unmarshal(text, &config); err != nil {
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := located.Position()
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		return nil, err
	}
	for _, tool := range slices.Sorted(maps.Keys(config.Tools)) {
		value := config.Tools[tool]
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = list[0]
		}
		if table, ok := value.(map[string]any); ok {
			value = table["version"]
		}
		if product := productOfTool(tool); product != "" {
			pins = append(pins, pin{product: product, version: fmt.Sprint(value)})
		}
	}
	return pins, nil
}

// toolName matches a client's name among tools, also with one of mise's back
// ends or options, as in "aqua:hashicorp/terraform" and "ubi:opentofu/opentofu[exe=tofu]".
var toolName = regexp.MustCompile(`^(?:[^\[]*[:/])?(?:asdf-|vfox-)?(terraform|opentofu|tofu)(?:\[.*\])?$`)

func productOfTool(tool string) Product {
	switch match := toolName.FindStringSubmatch(tool); {
	case match == nil:
		return ""
	case match[1] == Terraform.command():
		return Terraform
	}
	return OpenTofu
}

var numberedVersion = regexp.MustCompile(`^(?:v|prefix:)?(\d+(?:\.\d+)?(\.\d+(?:-[\w.]+)?)?)$`)

// isExact reports whether the pin names one release.
func (p pin) isExact() bool {
	match := numberedVersion.FindStringSubmatch(p.version)
	return match != nil && match[2] != ""
}

// rulesOut reports whether the pin names a release or a series, like "1.9", and
// version is not of it. Words like "latest" are for the version manager to judge.
func (p pin) rulesOut(version string) bool {
	match := numberedVersion.FindStringSubmatch(p.version)
	return match != nil && version != match[1] && !strings.HasPrefix(version, match[1]+".")
}
