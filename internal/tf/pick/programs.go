package pick

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/userfile"
)

func programsOnPath() map[Product][]string {
	programs := map[Product][]string{}
	for _, product := range products {
		if found := client.OnPath(product.command(), os.Getenv("PATH")); len(found) > 0 {
			programs[product] = found
		}
	}
	return programs
}

// firstOnPath returns the program that is named for a product. If there is
// none, or it turns out to be the other product, it tries the other name. The
// result may therefore be of either product.
func (p *Picker) firstOnPath(ctx context.Context, u unit, wanted Product) (found *client.Client, err error) {
	names := products
	if wanted != "" {
		names = []Product{wanted, wanted.other()}
	}
	for _, name := range names {
		if len(p.programs()[name]) == 0 {
			continue
		}
		found, err = p.identify(ctx, p.programs()[name][0], u)
		if err != nil || wanted == "" || productOf(found) == wanted {
			break
		}
	}
	return found, err
}

// withPinnedVersion looks further along PATH if the first client there is not
// the version that the unit pins. A version manager's own answer stands.
func (p *Picker) withPinnedVersion(ctx context.Context, u unit, first *client.Client) Choice {
	product := productOf(first)
	pins := slices.Concat(p.pinsAbove(ctx, u)...)
	at := slices.IndexFunc(pins, func(pin pin) bool { return pin.product == product })
	if at < 0 || !pins[at].rulesOut(first.Version.String()) {
		return Choice{Client: first}
	}
	if !first.Wrapper {
		for _, path := range p.programs()[product] {
			other, err := p.identify(ctx, path, u)
			if err == nil && productOf(other) == product && !pins[at].rulesOut(other.Version.String()) {
				return Choice{Client: other}
			}
		}
	}
	warning := fmt.Errorf("%s asks for %s %s, and %s is %s", pins[at].file, product, pins[at].version, first.Path, first.Version)
	return Choice{first, remedy.Add(warning, "put that version, or the shims of a version manager that reads this file, on PATH; or add --install-client")}
}

// identify asks a program what it is. A wrapper is asked as the unit would start
// it, and its answer is shared among the units that give it the same to go by.
func (p *Picker) identify(ctx context.Context, path string, u unit) (*client.Client, error) {
	key, where := path, client.Call{}
	if client.IsWrapper(path) {
		key = strings.Join(slices.Concat([]string{path}, p.managerInputs(ctx, path, u)), "\x00")
		where = client.Call{Dir: u.call.Dir, Env: u.call.Env}
		if u.args.Chdir != "" {
			where.Args = []string{"-chdir=" + u.args.Chdir}
		}
	}
	return p.answers.Do(ctx, key, func() (*client.Client, error) {
		return client.Identify(ctx, path, where, p.options.Memos)
	})
}

// forProviders matches the variables that often differ from unit to unit, and
// that are meant for the client or a cloud, not for a version manager.
var forProviders = regexp.MustCompile(`^(TF_VAR_|TF_CLI_ARGS|TF_WORKSPACE=|TF_DATA_DIR=|AWS_|ARM_|GOOGLE_)`)

// managerInputs lists all that the version manager at path may choose a version by.
func (p *Picker) managerInputs(ctx context.Context, path string, u unit) []string {
	inputs := slices.DeleteFunc(slices.Clone(u.call.Env), forProviders.MatchString)
	if u.args.Chdir != "" {
		// Some managers follow -chdir, and some go by the folder that they start in.
		return append(inputs, u.call.Dir, u.root)
	}
	pins := slices.Concat(p.pinsAbove(ctx, u)...)
	for _, pin := range pins {
		inputs = append(inputs, filepath.Base(pin.file), string(pin.product), pin.version)
		// mise can take the release from a lock file or a path beside its own file.
		if pin.product != "" && !pin.isExact() && !strings.HasSuffix(pin.file, "-version") || pin.err != nil {
			inputs = append(inputs, pin.file)
		}
	}
	own := slices.IndexFunc(pins, func(pin pin) bool { return pin.product == productNamedBy(path) })
	if own < 0 || !pins[own].isExact() {
		inputs = append(inputs, versionConstraints(u.root)...)
	}
	return inputs
}

// productNamedBy guesses from a program's name, without asking it.
func productNamedBy(path string) Product {
	if strings.Contains(filepath.Base(path), Terraform.command()) {
		return Terraform
	}
	return OpenTofu
}

var requiredVersion = regexp.MustCompile(`required_version.*|terraform_version_constraint.*`)

// versionConstraints returns a unit's constraints on its client's version, which
// tenv, tfenv and tfswitch can choose by.
func versionConstraints(root string) (found []string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		name := entry.Name()
		isConfig := OpenTofu.dialect().IsConfigFile(name) || name == "terragrunt.hcl"
		if !isConfig {
			continue
		}
		text, _ := userfile.ReadRegular(filepath.Join(root, name), userfile.Configuration) // what cannot be read, no manager reads either
		found = append(found, requiredVersion.FindAllString(string(text), -1)...)
	}
	return found
}
