package helper

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/hashicorp/go-getter"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/modulegetter"
)

// bucketAddress names an archive in S3 or GCS, or all the objects below a prefix.
// go-getter does the download, as it does for the clients. It cannot say whether
// anything has changed, so each kind has a revision method of its own.
type bucketAddress struct {
	modulegetter.Request
	address *url.URL
}

func (b bucketAddress) isArchive() bool { return b.Format != "" }

func (b bucketAddress) download(ctx context.Context) (source modulearchive.Source, pinned bool, _ error) {
	source = b.Source()
	source.Format, source.FilesOnly = b.Format, !b.isArchive()
	address, query := *b.address, b.address.Query()
	client := getter.Client{
		Ctx: ctx, Dst: b.Files(), Mode: getter.ClientModeDir, Detectors: []getter.Detector{},
		Getters: map[string]getter.Getter{"s3": new(getter.S3Getter), "gcs": new(getter.GCSGetter)},
	}
	checksum := query.Get("checksum")
	switch {
	case strings.HasPrefix(checksum, "file:"):
		return source, false, fmt.Errorf("%w: its checksum is in another file", errors.ErrUnsupported)
	case b.isArchive():
		client.Dst, client.Mode = source.Archive(), getter.ClientModeFile
	case query.Has("archive"):
		return source, false, fmt.Errorf("%w: it is an unknown kind of archive", errors.ErrUnsupported)
	}
	query.Set("archive", "false")
	address.RawQuery = query.Encode()
	client.Src = string(b.Kind) + "::" + address.String()
	if err := client.Get(); err != nil {
		return source, false, err
	}
	if _, err := os.Stat(client.Dst); err != nil {
		return source, false, errors.New("the bucket has no object there")
	}
	return source, checksum != "", nil
}

// listing sums up the objects below a prefix.
type listing struct {
	text   []byte
	budget modulearchive.Budget
}

// add notes an object, and a text that changes whenever its content does.
func (l *listing) add(name, version string, size int64) error {
	l.text = fmt.Appendf(l.text, "%q %q\n", name, version)
	return l.budget.Spend(size)
}

func (l *listing) revision() string { return fmt.Sprintf("%x", sha256.Sum256(l.text)) }
