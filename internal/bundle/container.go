package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// A bundle is a plain tar file, since what it holds is compressed already. Its
// first entry gives the format, and its last the checksum of every other, which
// shows damage to what no signature covers, and a file cut short.
const (
	format     = 1
	headerName = "tfcache-bundle.json"
	sumsName   = "SHA256SUMS"

	maxEntries     = 100_000
	maxNameSize    = 1 << 10
	maxRecordSize  = 32 << 20
	maxArchiveSize = 8 << 30
)

type header struct {
	Format int `json:"format"`
}

// packer writes a bundle. The same entries always give the same bytes.
type packer struct {
	tar   *tar.Writer
	sums  bytes.Buffer
	count int
}

func newPacker(w io.Writer) (*packer, error) {
	p := &packer{tar: tar.NewWriter(w)}
	return p, p.addJSON(headerName, header{format})
}

func (p *packer) add(name string, content io.Reader, size int64) error {
	p.count++
	if p.count > maxEntries {
		return remedy.Add(fmt.Errorf("a bundle holds at most %d files", maxEntries), "export less at a time")
	}
	if err := p.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)}); err != nil {
		return err
	}
	sum := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(p.tar, sum), content, size); err != nil {
		return err
	}
	fmt.Fprintf(&p.sums, "%s  %s\n", digestOf(sum), name)
	return nil
}

func (p *packer) addJSON(name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return p.add(name, bytes.NewReader(text), int64(len(text)))
}

func (p *packer) addFile(ctx context.Context, name string, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return p.add(name, cancellable{ctx, io.NewSectionReader(file, 0, info.Size())}, info.Size())
}

func (p *packer) close() error {
	sums := bytes.Clone(p.sums.Bytes())
	if err := p.add(sumsName, bytes.NewReader(sums), int64(len(sums))); err != nil {
		return err
	}
	return p.tar.Close()
}

func digestOf(sum hash.Hash) registry.Digest { return registry.Digest(sum.Sum(nil)) }

// entry is a file of a bundle, unpacked.
type entry struct {
	name string // in the bundle; never used as a path
	staging.File
}

func (e entry) decode(value any) error {
	if e.Size > maxRecordSize {
		return damaged("%q is larger than %s", e.name, quantity.Size(maxRecordSize))
	}
	file, err := e.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, value); err != nil {
		return damaged("%q is not valid: %w", e.name, err)
	}
	return nil
}

// contents is a whole bundle, unpacked.
type contents struct {
	entries []entry // in order, without the first and the last
	byName  map[string]entry
	digest  registry.Digest // of the bundle itself
}

// errNotBundle is for a file that does not begin as a bundle does.
var errNotBundle = remedy.Add(errors.New("it is not a tfcache bundle"), `make one with "tfcache export", and unpack it first if it was compressed`)

func damaged(format string, args ...any) error {
	return remedy.Add(fmt.Errorf("it is damaged: %w", fmt.Errorf(format, args...)), "copy or export it again")
}

// unpack reads a bundle once, to its end. stage keeps each file under a name of its own.
func unpack(ctx context.Context, r io.Reader, stage func(io.Reader) (staging.File, error)) (*contents, error) {
	whole := sha256.New()
	source := bufio.NewReaderSize(io.TeeReader(cancellable{ctx, r}, whole), 1<<20)
	archive, c := tar.NewReader(source), &contents{byName: map[string]entry{}}
	sums := sha256.New() // of the list that the entries so far would give
	for index := 0; ; index++ {
		head, err := archive.Next()
		switch {
		case isSystemError(err):
			return nil, err
		case index == 0 && (err != nil || head.Name != headerName):
			return nil, errNotBundle
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil, damaged("it ends early")
		case err != nil:
			return nil, damaged("%w", err)
		}
		if err := c.admit(head, index); err != nil {
			return nil, err
		}
		e := entry{name: head.Name}
		e.File, err = stage(archive)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, damaged("it ends early, in %q", e.name)
		} else if err != nil {
			return nil, err
		}
		if e.name == sumsName {
			if e.Digest != digestOf(sums) {
				return nil, c.blame(e)
			}
			err := checkEnd(source, e.Size)
			c.digest = digestOf(whole)
			return c, err
		}
		fmt.Fprintf(sums, "%s  %s\n", e.Digest, e.name)
		c.byName[e.name] = e
		if index > 0 {
			c.entries = append(c.entries, e)
		} else if err := checkFormat(e); err != nil {
			return nil, err
		}
	}
}

// admit refuses an entry before any of it is written.
func (c *contents) admit(head *tar.Header, index int) error {
	_, repeated := c.byName[head.Name]
	switch {
	case index >= maxEntries:
		return fmt.Errorf("it has more than %d files", maxEntries)
	case len(head.Name) > maxNameSize || !fs.ValidPath(head.Name) || strings.ContainsAny(head.Name, "\\\n"):
		return damaged("%.80q is not the name of a file inside it", head.Name)
	case head.Typeflag != tar.TypeReg || isSparse(head):
		return damaged("%q is not a plain file", head.Name)
	case repeated:
		return damaged("it has %q twice", head.Name)
	case head.Size > maxArchiveSize:
		return fmt.Errorf("%q in it is larger than the limit of %d GiB", head.Name, maxArchiveSize>>30)
	}
	return nil
}

// isSparse finds entries that would unpack to more than the bundle holds.
func isSparse(head *tar.Header) bool {
	for key := range head.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}

// isSystemError tells a failing disk or an interrupt from a fault in the bundle.
func isSystemError(err error) bool {
	return filesys.Failed(err) || errors.Is(err, context.Canceled)
}

func checkFormat(e entry) error {
	var h header
	if err := e.decode(&h); isSystemError(err) {
		return err
	} else if err != nil || h.Format < 1 {
		return errNotBundle
	}
	if h.Format > format {
		return remedy.Add(fmt.Errorf("it has format %d, and this tfcache reads up to format %d", h.Format, format), "upgrade tfcache")
	}
	return nil
}

// blame names the first entry that its line in the list does not fit.
func (c *contents) blame(list entry) error {
	file, err := os.Open(list.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		digest, name, _ := strings.Cut(lines.Text(), "  ")
		if e, ok := c.byName[name]; ok && e.Digest.String() != digest {
			return damaged("%q does not match its checksum", name)
		}
	}
	return damaged("its files are not those that its %s lists", sumsName)
}

// checkEnd reads the zeros that fill the last entry's block, and the two blocks
// of them that close a tar file.
func checkEnd(rest *bufio.Reader, lastSize int64) error {
	const block = 512
	closing := (block-lastSize%block)%block + 2*block
	for count := int64(0); ; count++ {
		b, err := rest.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && count >= closing:
			return nil
		case errors.Is(err, io.EOF):
			return damaged("it ends early")
		case err != nil:
			return err
		case b != 0:
			return damaged("something follows its end")
		}
	}
}

// cancellable ends a long copy when its context does.
type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
