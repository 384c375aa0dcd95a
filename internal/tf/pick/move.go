package pick

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/registry"
)

// Move is a unit's change from one product to the other. The two take the same
// provider from different registries, so a move can change its version.
type Move struct {
	From, To Product
	// File shows that the unit belongs to From.
	File string
}

// WouldMove reports whether an init by c would take the unit in root away from
// the other product. needs is the configuration as c reads it, and installed
// are the providers in the unit's data folder.
func WouldMove(c *client.Client, root string, needs tfconfig.Needs, installed []tfaddr.Provider) (Move, bool) {
	move := Move{From: productOf(c).other(), To: productOf(c), File: filepath.Join(root, lockfile.Name)}
	isLeftBehind := leftBehind(move.From, needs)
	if owner := lockedBy(root); owner != "" {
		lock, _, _ := lockfile.Read(root)
		isUnlocked := func(provider tfaddr.Provider) bool { return !slices.Contains(lock.Providers(), provider) }
		rewrites := slices.ContainsFunc(lock.Providers(), isLeftBehind) || slices.ContainsFunc(slices.Collect(maps.Keys(needs.Providers)), isUnlocked)
		return move, owner == move.From && rewrites
	}
	// Many units commit no lock file. What an earlier init or apply left then tells.
	used := installed
	move.File = "its data folder"
	for _, file := range localStates(root, needs.Root.Backend) {
		if len(used) == 0 {
			move.File, used = file, providersInState(file)
		}
	}
	return move, !slices.Contains(hostsOf(used), c.DefaultHost()) && slices.ContainsFunc(used, isLeftBehind)
}

// localStates lists the files in which the local backend keeps a unit's workspaces.
func localStates(root string, backend *tfconfig.Backend) []string {
	var settings map[string]string
	if backend != nil && backend.Type == "local" {
		settings = backend.Settings.Literal
	}
	files := []string{userpath.From(root, cmp.Or(settings["path"], "terraform.tfstate"))}
	dir := userpath.From(root, cmp.Or(settings["workspace_dir"], "terraform.tfstate.d"))
	workspaces, _ := os.ReadDir(dir) // most units have only the default one
	for _, workspace := range workspaces {
		files = append(files, filepath.Join(dir, workspace.Name(), "terraform.tfstate"))
	}
	return files
}

var providerInState = regexp.MustCompile(`provider\[\\"([^"\\]+)\\"\]`)

func providersInState(file string) (providers []tfaddr.Provider) {
	state, _ := userfile.ReadRegular(file, userfile.State) // most units keep their state elsewhere
	for _, match := range providerInState.FindAllSubmatch(state, -1) {
		if provider, err := registry.ParseProvider(string(match[1]), ""); err == nil {
			providers = append(providers, provider)
		}
	}
	return providers
}
