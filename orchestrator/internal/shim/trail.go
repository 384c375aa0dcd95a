package shim

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// trailVariable carries a [Trail] from tfcache to all that it starts.
const trailVariable = "TFCACHE_SHIMS_TRAIL"

// maxHops ends a loop through a wrapper that changes the arguments each time round.
const maxHops = 16

// Trail keeps an installed shim from calling itself. Its folder cannot always be
// taken off PATH, so a version manager that looks for "the next terraform" may
// start it again. A shim that finds a trail is beneath a tfcache that is doing
// the work, and only passes the command on.
type Trail struct {
	// Call is a digest of the command that was last passed on, and Tried the programs
	// that got it. Another command, such as a provisioner's, may go to those again.
	Call  string   `json:",omitempty"`
	Tried []string `json:",omitempty"`
	Hops  int      `json:",omitempty"`
}

// HasTrail reports whether a process with this environment is beneath tfcache.
func HasTrail(env client.Env) bool { return env.Get(trailVariable) != "" }

// StartTrail marks all that this process starts as being beneath tfcache.
func StartTrail() error {
	if HasTrail(os.Environ()) {
		return nil
	}
	return os.Setenv(trailVariable, "{}")
}

// Next returns the first program of a client's name on PATH that has not yet had
// this very command, and the environment to give it.
func Next(name string, args []string, env client.Env) (program string, _ client.Env, _ error) {
	var trail Trail
	_ = json.Unmarshal([]byte(env.Get(trailVariable)), &trail) // a damaged trail starts again
	dir, _ := os.Getwd()
	if call := fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", name, dir, args))); call != trail.Call {
		trail.Call, trail.Tried = call, nil
	}
	trail.Hops++
	programs := client.OnPath(name, env.Get("PATH"))
	at := slices.IndexFunc(programs, func(program string) bool { return !slices.Contains(trail.Tried, program) })
	switch {
	case len(programs) == 0:
		return "", nil, NoClient(name)
	case at < 0 || trail.Hops > maxHops:
		return "", nil, remedy.Add(fmt.Errorf("%s leads back to tfcache's shim, and never to a real %s", programs[0], name),
			"install "+name+", or have that program choose a version")
	}
	trail.Tried = append(trail.Tried, programs[at])
	text, err := json.Marshal(trail)
	return programs[at], env.With(trailVariable, string(text)), err
}

// NoClient is the error of an installed shim that has nothing to stand for.
func NoClient(name string) error {
	return remedy.Add(fmt.Errorf("this %s is tfcache's shim, and there is no real %s on PATH", name, name),
		"install one, or have tfcache do so with TFCACHE_INSTALL_CLIENT=true")
}
