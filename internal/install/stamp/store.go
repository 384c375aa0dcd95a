package stamp

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Unit is the owner of a stamp, which is kept in up to three places:
//
//   - The state folder has all of it.
//   - The data folder has it too if values were typed beside those in
//     tfcache.hcl, since the folder cannot then be used without it, and CI jobs
//     pass that folder on. Otherwise the unit stays as a plain init leaves it.
//   - The cache may have a copy without the digests. Earlier releases kept the
//     whole stamp there, and such a stamp loses its digests when it is next used.
type Unit struct {
	Notes statedir.Notes // the folder for stamps
	Root  string
	Data  datadir.Dir
}

func (u Unit) fileInDataFolder() string { return u.Data.Path("tfcache-stamp") }

// names returns the name of the unit's stamp, which is the same through any
// link to the unit, and the name that earlier releases gave it.
func (u Unit) names() (name, earlier string) {
	data := string(u.Data)
	if inside, ok := strings.CutPrefix(data, u.Root+string(filepath.Separator)); ok {
		if root, err := filepath.EvalSymlinks(u.Root); err == nil {
			data = filepath.Join(root, inside)
		}
	}
	return Digest(data)[:32], Digest(string(u.Data))[:32]
}

// storedStamp is a stamp's file. Its first three lines are as earlier releases
// read them: the backend, with any settings after a comma; modules; and typed.
type storedStamp struct {
	Stamp
	// outdates is the digest of a copy in the cache that is older than this
	// stamp, and could not be replaced.
	outdates string
}

func (s storedStamp) text() []byte {
	backend := strings.TrimSuffix(s.Backend+","+s.Settings, ",")
	return []byte(strings.TrimSuffix(fmt.Sprintf("%s\n%s\n%t\n%s", backend, s.Modules, s.Typed, s.outdates), "\n"))
}

// parse takes a damaged file for the stamp of an init with typed settings,
// which is the careful side.
func parse(text []byte) storedStamp {
	lines := append(strings.Split(string(text), "\n"), "", "", "")
	if lines[2] != "true" && lines[2] != "false" {
		return storedStamp{Stamp: Stamp{Backend: backendGiven, Typed: true}}
	}
	backend, settings, _ := strings.Cut(lines[0], ",")
	return storedStamp{Stamp{Backend: backend, Settings: settings, Modules: lines[1], Typed: lines[2] == "true"}, lines[3]}
}

// withoutSecrets keeps only what stops an init from guessing a backend's settings.
func (s Stamp) withoutSecrets() Stamp {
	if s.Backend != "" {
		s.Backend = backendGiven
	}
	return Stamp{Backend: s.Backend, Settings: s.Settings, Typed: s.Typed}
}

func (u Unit) notes() (own, inCache statedir.Note) {
	name, earlier := u.names()
	own, inCache = u.Notes.Read(name)
	if !inCache.Exists() && earlier != name {
		_, inCache = u.Notes.Read(earlier)
	}
	return own, inCache
}

// Read merges what the three places hold.
func (u Unit) Read() Stamp {
	own, inCache := u.notes()
	var stored storedStamp
	if own.Exists() {
		stored = parse(own.Text)
	}
	last := stored.Stamp
	if inCache.Exists() && Digest(string(inCache.Text)) != stored.outdates {
		// A copy may be from another runner. It can add a guard, and never lifts one.
		switch copied := parse(inCache.Text).Stamp; {
		case copied != copied.withoutSecrets() && (copied.Backend != "" || last.Backend == ""):
			last = copied // only an earlier release leaves digests here, so it ran last
		default:
			settings := slices.Sorted(strings.FieldsSeq(last.Settings + " " + copied.Settings))
			last.Settings = strings.Join(slices.Compact(settings), " ")
			last.Backend, last.Typed = cmp.Or(last.Backend, copied.Backend), last.Typed || copied.Typed
		}
	}
	if text, err := userfile.ReadRegular(u.fileInDataFolder(), userfile.Settings); err == nil {
		carried := parse(text)
		last.Backend, last.Typed = carried.Backend, carried.Typed
	}
	return last
}

// Write brings each place up to date, and touches none that is.
func (u Unit) Write(s Stamp) error {
	copyErr := u.writeCopy(s.withoutSecrets())
	stored := storedStamp{Stamp: s}
	own, inCache := u.notes()
	if copyErr != nil && inCache.Exists() {
		stored.outdates = Digest(string(inCache.Text))
	}
	var ownErr error
	switch name, _ := u.names(); {
	case stored == storedStamp{}:
		ownErr = u.Notes.Remove(name)
	case string(own.Text) != string(stored.text()):
		ownErr = u.Notes.WriteOwn(name, stored.text())
	}

	return errors.Join(ownErr, copyErr, u.writeInDataFolder(s))
}

func (u Unit) writeCopy(s Stamp) error {
	name, earlier := u.names()
	text := storedStamp{Stamp: s}.text()
	var err error
	switch _, inCache := u.Notes.Read(name); {
	case s == Stamp{}:
		err = u.Notes.RemoveCopy(name)
	case string(inCache.Text) == string(text):
		u.Notes.KeepCopy(name)
	default:
		err = u.Notes.WriteCopy(name, text)
	}
	if err == nil && earlier != name {
		err = u.Notes.RemoveCopy(earlier)
	}
	return err
}

func (u Unit) writeInDataFolder(s Stamp) error {
	now, unread := userfile.ReadRegular(u.fileInDataFolder(), userfile.Settings)
	text := storedStamp{Stamp: Stamp{Backend: s.Backend, Typed: true}}.text()
	switch {
	case !s.Typed && unread == nil:
		return os.Remove(u.fileInDataFolder())
	case s.Typed && u.Data.Backend().Type != "" && string(now) != string(text):
		return atomicfile.Write(u.fileInDataFolder(), text, 0o600)
	}
	return nil
}
