package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-getter"
	"golang.org/x/net/html"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/remedy"
)

// archiveFormat is "" if the location is not an archive.
func (l Location) archiveFormat() string {
	named := l.url.Query().Get("archive")
	for format := range modulearchive.Decompressors() {
		if named == format || named == "" && strings.HasSuffix(l.url.Path, "."+format) {
			return format
		}
	}
	return ""
}

func (l Location) request(u *url.URL) request {
	r := request{url: u, userSites: l.userSites, netrcFile: l.netrcFile, startTimeout: l.client.startTimeout(l.fromServer)}
	if !l.fromOrigin {
		r.userSites = []string{site(u)}
	}
	if site(u) == site(l.url) {
		r.token = l.token
	}
	return r
}

// getArchive has go-getter download the archive, check its "checksum" and
// unpack it below work.
func (l Location) getArchive(ctx context.Context, options FetchOptions, work string) (fetchedModule, error) {
	got := fetchedModule{
		files:  modulearchive.Files{Dir: filepath.Join(work, "files")},
		source: modulearchive.Source{Dir: filepath.Join(work, "source"), Format: l.archiveFormat()},
	}
	if err := os.Mkdir(got.source.Dir, 0o700); err != nil {
		return fetchedModule{}, err
	}
	// Left to itself, go-getter would keep the archive in the system's temporary
	// folder, where nothing clears it after a kill.
	source, query := *l.url, l.url.Query()
	query.Set("archive", "false")
	if l.fromServer && options.WithSource {
		query.Set(modulearchive.SourceQuery, "1")
	}
	source.RawQuery = query.Encode()
	web := &webGetter{ctx: ctx, location: l, file: got.source.Archive(), known: options.Known}
	err := (&getter.Client{
		Ctx: ctx, Src: source.String(), Dst: web.file, Mode: getter.ClientModeFile,
		Detectors: []getter.Detector{}, Getters: map[string]getter.Getter{"http": web, "https": web},
		// These are for a list of checksums, which may be compressed too.
		Decompressors: getter.LimitedDecompressors(1, maxSums),
	}).Get()
	if errors.Is(err, errUnchanged) {
		return fetchedModule{Revision: Revision{ID: options.Known, Unchanged: true}}, nil
	}
	if mismatch, ok := errors.AsType[*getter.ChecksumError](err); ok {
		err = fmt.Errorf("the archive has checksum %x, but its address asks for %x", mismatch.Actual, mismatch.Expected)
	}
	if err != nil {
		return fetchedModule{}, err
	}
	checksum := query.Get("checksum")
	got.Revision = Revision{ID: web.revision, Pinned: checksum != "" && !strings.HasPrefix(checksum, "file:")}
	if l.fromServer {
		got.serverArchive = web.file
		return got, nil
	}
	return got, got.source.Extract(got.files.Dir)
}

var errUnchanged = errors.New("unchanged")

// webGetter gives go-getter this package's downloads, with their guard, limits
// and retries.
type webGetter struct {
	ctx             context.Context
	location        Location
	file            string // where the archive goes; any other file is a list of checksums
	known, revision string
}

func (g *webGetter) SetClient(*getter.Client) {}

func (g *webGetter) ClientMode(*url.URL) (getter.ClientMode, error) {
	return getter.ClientModeFile, nil
}

func (g *webGetter) Get(string, *url.URL) error { return errors.ErrUnsupported }

func (g *webGetter) GetFile(name string, u *url.URL) error {
	client, r := g.location.client, g.location.request(u)
	if name != g.file {
		doc, err := client.fetch(g.ctx, r, documentSpec{what: "the list of checksums", limit: maxSums})
		if err != nil {
			return err
		}
		return os.WriteFile(name, doc.body, 0o600)
	}
	if g.known != "" {
		if err := g.check(r); err != nil {
			return err
		}
	}
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	d := client.newDownload(r, fileSink{file}, nil)
	err = d.run(g.ctx)
	g.revision = d.archiveURL.revision
	return errors.Join(err, file.Close())
}

// check returns errUnchanged if the host still has the known revision.
func (g *webGetter) check(r request) error {
	r.header, r.startTimeout = http.Header{"Range": {byteRange(0, 1)}}, g.location.client.options.StallTimeout
	reply, err := g.location.client.send(g.ctx, r)
	if err != nil {
		return err
	}
	defer discard(reply)
	switch {
	case reply.StatusCode/100 != 2:
		return statusError(reply, documentSpec{what: "the archive"})
	case revisionOf(reply) == g.known:
		return errUnchanged
	}
	return nil
}

// revisionOf is what tells one content of a URL from the next, or "".
func revisionOf(reply *http.Response) string {
	return cmp.Or(reply.Header.Get("ETag"), reply.Header.Get("Last-Modified"))
}

type fileSink struct{ *os.File }

func (fileSink) Total(int64) {}

// readPage asks a web page where its module is.
func (l Location) readPage(ctx context.Context) (Location, error) {
	page, query := *l.url, l.url.Query()
	query.Del("archive")
	query.Add("terraform-get", "1")
	page.RawQuery = query.Encode()
	doc, err := l.client.fetch(ctx, l.request(&page), documentSpec{what: "the module's page", limit: maxJSON})
	if err != nil {
		return Location{}, err
	}
	source := cmp.Or(doc.header.Get("X-Terraform-Get"), metaSource(doc.body))
	if source == "" {
		return Location{}, remedy.Add(errors.New("it is not an archive of a known kind, and names no other address"), `add "?archive=zip" or the like if it is one`)
	}
	return Location{client: l.client, fromOrigin: true, userSites: l.userSites}.withAddress(source)
}

// metaSource finds <meta name="terraform-get" content="…"> before a page's body.
func metaSource(page []byte) string {
	for tokens := html.NewTokenizer(bytes.NewReader(page)); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		if token.Type == html.StartTagToken && token.Data == "body" {
			break
		}
		attributes := map[string]string{}
		for _, attribute := range token.Attr {
			attributes[attribute.Key] = attribute.Val
		}
		if token.Data == "meta" && attributes["name"] == "terraform-get" {
			return attributes["content"]
		}
	}
	return ""
}
