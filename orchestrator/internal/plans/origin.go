package plans

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/orchestrator/internal/remotestate"
)

// Origin is what a plan was made from. An apply on another machine compares it
// with what it finds there. It holds no secret, and all its digests are by [Key].
type Origin struct {
	// Commit is empty outside a git checkout.
	Commit  string  `json:"commit,omitempty"`
	Backend Backend `json:"backend"`
	// Inputs covers the unit's files, by their paths from the estate's root.
	Inputs Digests `json:"inputs,omitempty"`
	// Upstream is nil if it was not recorded. The plan itself then has to tell.
	Upstream []remotestate.Used `json:"upstream,omitzero"`
	// Unread has the addresses of the reads that a plan of only some resources did not repeat.
	Unread []string `json:"unread,omitempty"`
	// Reads names the targets whose state it was found to read. Tracing that may
	// have taken variables which the apply is not given.
	Reads []string `json:"reads,omitempty"`
	// Flags are those of its command that say what to plan, like -target.
	// Variables names those that it got from -var, without their values.
	Flags     []string `json:"flags,omitempty"`
	Variables []string `json:"variables,omitempty"`
	// SecretVariables names those that a hook supplied, whose values a later job must hide too.
	SecretVariables []string `json:"secret_variables,omitempty"`
}

// Backend is where a plan's own state is kept.
type Backend struct {
	// State is like "s3 state bucket/app.tfstate", or empty if that is not known.
	State string `json:"state,omitempty"`
	// Server is a digest of what tells the state's server from others, if that is known.
	Server   string  `json:"server,omitempty"`
	Settings Digests `json:"settings,omitempty"`
}

// OtherState reports whether two backends are known to keep different states.
func (b Backend) OtherState(other Backend) bool {
	differ := func(one, another string) bool { return one != "" && another != "" && one != another }
	return differ(b.State, other.State) || differ(b.Server, other.Server)
}

// Digests stand for some values, by name.
type Digests map[string]string

// Differing returns the sorted names that have another value in other, or are in only one of the two.
func (d Digests) Differing(other Digests) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(d)), maps.Keys(other))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return d[name] == other[name] })
}

// Key makes the digests in one plan's record.
//
// A plain digest would give away a short password to anyone who tried a list of
// them, and so would one whose salt stood beside it. So the salt is the plan file
// itself: whoever has that can read the values there.
type Key struct {
	secret []byte
	// Encrypted is set if the file does not show its values after all. Its
	// record must then hold no digest of a single value.
	Encrypted bool
}

// KeyOf returns the key of a plan file.
func KeyOf(file string) (Key, error) {
	plan, err := userfile.ReadRegular(file, userfile.State)
	// The index has the file's plain SHA-256, which says nothing of this.
	mac := hmac.New(sha256.New, []byte("tfcache plan key"))
	mac.Write(plan)
	return Key{secret: mac.Sum(nil), Encrypted: !bytes.HasPrefix(plan, []byte(zipSignature))}, err
}

// zipSignature starts a plan file that is not encrypted.
const zipSignature = "PK"

// Digest stands for a value. The name keeps equal values from having equal digests.
func (k Key) Digest(name string, value []byte) string {
	mac := hmac.New(sha256.New, k.secret)
	mac.Write(append([]byte(name), 0))
	mac.Write(value)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
