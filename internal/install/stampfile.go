package install

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/statedir"
)

// A unit's stamp is kept in up to three places:
//
//   - The state folder has all of it.
//   - The data folder has it too if values were typed beside those in
//     tfcache.hcl, since the folder cannot then be used without it, and CI jobs
//     pass that folder on. Otherwise the unit stays as a plain init leaves it.
//   - The cache may have a copy without the digests. Earlier releases kept the
//     whole stamp there, and such a stamp loses its digests when it is next used.

func (u *unit) stamps() statedir.Notes { return u.options.Notes.In("stamps") }

func (u *unit) stampInDataFolder() string { return filepath.Join(u.data, "tfcache-stamp") }

// stampNames returns the name of the unit's stamp, which is the same through any
// link to the unit, and the name that earlier releases gave it.
func (u *unit) stampNames() (name, earlier string) {
	data := u.data
	if inside, ok := strings.CutPrefix(data, u.root+string(filepath.Separator)); ok {
		if root, err := filepath.EvalSymlinks(u.root); err == nil {
			data = filepath.Join(root, inside)
		}
	}
	return digest(data)[:32], digest(u.data)[:32]
}

// storedStamp is a stamp's file. Its first three lines are as earlier releases
// read them: the backend, with any settings after a comma; modules; and typed.
type storedStamp struct {
	stamp
	// outdates is the digest of a copy in the cache that is older than this
	// stamp, and could not be replaced.
	outdates string
}

func (s storedStamp) text() []byte {
	backend := strings.TrimSuffix(s.backend+","+s.settings, ",")
	return []byte(strings.TrimSuffix(fmt.Sprintf("%s\n%s\n%t\n%s", backend, s.modules, s.typed, s.outdates), "\n"))
}

// parseStamp takes a damaged file for the stamp of an init with typed settings,
// which is the careful side.
func parseStamp(text []byte) storedStamp {
	lines := append(strings.Split(string(text), "\n"), "", "", "")
	if lines[2] != "true" && lines[2] != "false" {
		return storedStamp{stamp: stamp{backend: backendGiven, typed: true}}
	}
	backend, settings, _ := strings.Cut(lines[0], ",")
	return storedStamp{stamp{backend: backend, settings: settings, modules: lines[1], typed: lines[2] == "true"}, lines[3]}
}

// withoutSecrets keeps only what stops an init from guessing a backend's settings.
func (s stamp) withoutSecrets() stamp {
	if s.backend != "" {
		s.backend = backendGiven
	}
	return stamp{backend: s.backend, settings: s.settings, typed: s.typed}
}

func (u *unit) stampNotes() (own, inCache statedir.Note) {
	name, earlier := u.stampNames()
	own, inCache = u.stamps().Read(name)
	if !inCache.Exists() && earlier != name {
		_, inCache = u.stamps().Read(earlier)
	}
	return own, inCache
}

func (u *unit) readStamp() stamp {
	own, inCache := u.stampNotes()
	var stored storedStamp
	if own.Exists() {
		stored = parseStamp(own.Text)
	}
	last := stored.stamp
	if inCache.Exists() && digest(string(inCache.Text)) != stored.outdates {
		// A copy may be from another runner. It can add a guard, and never lifts one.
		switch copied := parseStamp(inCache.Text).stamp; {
		case copied != copied.withoutSecrets() && (copied.backend != "" || last.backend == ""):
			last = copied // only an earlier release leaves digests here, so it ran last
		default:
			settings := slices.Sorted(strings.FieldsSeq(last.settings + " " + copied.settings))
			last.settings = strings.Join(slices.Compact(settings), " ")
			last.backend, last.typed = cmp.Or(last.backend, copied.backend), last.typed || copied.typed
		}
	}
	if text, err := os.ReadFile(u.stampInDataFolder()); err == nil {
		carried := parseStamp(text)
		last.backend, last.typed = carried.backend, carried.typed
	}
	return last
}

// writeStamp brings each place up to date, and touches none that is.
func (u *unit) writeStamp(s stamp) {
	copyErr := u.writeStampCopy(s.withoutSecrets())
	stored := storedStamp{stamp: s}
	own, inCache := u.stampNotes()
	if copyErr != nil && inCache.Exists() {
		stored.outdates = digest(string(inCache.Text))
	}
	var ownErr error
	switch name, _ := u.stampNames(); {
	case stored == storedStamp{}:
		ownErr = u.stamps().Remove(name)
	case string(own.Text) != string(stored.text()):
		ownErr = u.stamps().WriteOwn(name, stored.text())
	}

	err := errors.Join(ownErr, copyErr, u.writeStampInDataFolder(s))
	if err != nil && s.withoutSecrets() != (stamp{}) {
		u.once.Warn("cannot record that a unit's init was given -backend-config. If its data folder is deleted, run init yourself "+
			"before any other command, which could else start on an empty state; "+statedir.Remedy, zap.String("unit", u.root), zap.Error(err))
	} else if err != nil {
		u.log.Debug("a stamp is not kept", zap.Error(err)) // that costs one more init at most
	}
}

func (u *unit) writeStampCopy(s stamp) error {
	name, earlier := u.stampNames()
	text := storedStamp{stamp: s}.text()
	var err error
	switch _, inCache := u.stamps().Read(name); {
	case s == stamp{}:
		err = u.stamps().RemoveCopy(name)
	case string(inCache.Text) == string(text):
		u.stamps().KeepCopy(name)
	default:
		err = u.stamps().WriteCopy(name, text)
	}
	if err == nil && earlier != name {
		err = u.stamps().RemoveCopy(earlier)
	}
	return err
}

func (u *unit) writeStampInDataFolder(s stamp) error {
	now, unread := os.ReadFile(u.stampInDataFolder())
	text := storedStamp{stamp: stamp{backend: s.backend, typed: true}}.text()
	switch {
	case !s.typed && unread == nil:
		return os.Remove(u.stampInDataFolder())
	case s.typed && u.savedBackend() != "" && string(now) != string(text):
		return atomicfile.Write(u.stampInDataFolder(), text, 0o600)
	}
	return nil
}
