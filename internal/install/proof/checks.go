package proof

import (
	"context"

	"github.com/tfcache/tfcache/internal/tf/client"
)

// revision must go up when a check changes what it accepts, so that clients are
// proved again. Adding a check or a quirk has that effect by itself.
const revision = 1

// check is one question about a client. Either step may be nil. A step fails
// the check by returning the error of [misbehaved].
type check struct {
	// name is what doctor shows.
	name   string
	guards fastPath
	// measure runs the client alone, and may set quirks that no other check sets.
	measure step
	// compare does the same work through tfcache, with all the measured quirks.
	compare step
}

type step func(context.Context, *trial) error

// fastPath is a shortcut that a client gets only if it passes all the checks
// that guard it. A failure turns off no other.
type fastPath struct {
	// effect tells the user what a failure costs.
	effect string
	allow  func(quirks *client.Quirks, on bool)
}

var (
	// fastInit covers the fast lock too, as both predict lock files.
	fastInit = fastPath{"it gets the ordinary init, which is slower", func(quirks *client.Quirks, on bool) {
		quirks.SkipsAttached, quirks.PredictableLocks = on, on
	}}
	// noFastPath is for a check that only measures.
	noFastPath = fastPath{"it is taken to be like the nearest known release in that", func(*client.Quirks, bool) {}}
)

// checks are all that a proof runs. Each process of the client costs the first
// init about a tenth of a second, so one unit tries many rules at once.
var checks = []check{
	{"skips attached providers", fastInit, attachProviders, nil},
	{"new lock file", fastInit, initWithNoLockFile, sameWithFastInit},
	{"lock file that fits", fastInit, initWithFittingLockFile, sameWithFastInit},
	{"lock file that changes", fastInit, initWithOutdatedLockFile, sameWithFastInit},
	{"upgrade", fastInit, initWithUpgrade, sameWithFastInit},
	{"configuration files", fastInit, initWithEveryKindOfFile, sameWithFastInit},
	{"import blocks", fastInit, listWithImport, nil},
	{"signatures", fastInit, initWithWeakSignatures, sameWithFastInit},
	{"network mirror", fastInit, initFromMirror, sameFromMirror},
	{"JSON output", fastInit, initWithJSON, sameWithJSON},
	{"providers lock", fastInit, lockTwoPlatforms, sameWithFastLock},
	{"trusted mirror", fastInit, initFromTrustedMirror, nil},
	{"variables before init", noFastPath, getWithVariables, nil},
	{"variables for a saved plan", noFastPath, applyWithVariables, nil},
}
