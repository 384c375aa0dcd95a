package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	// connections is how many ranges of one archive are in flight.
	connections = 6
	// Ranges shrink from maxRange to minRange toward the end of the archive. All
	// connections then finish together, and whoever reads behind the download
	// has little left to do.
	minRange, maxRange = 1 << 20, 4 << 20
	// firstRange is large enough for most providers' archives to take one request.
	firstRange = 4 << 20
)

// errNoRanges says that the host's ranges cannot be relied on.
var errNoRanges = errors.New("no ranges")

// download is one archive on its way to a sink.
type download struct {
	client     *Client
	archiveURL *archiveURL
	sink       Sink

	mu          sync.Mutex
	next, total int64 // the first byte not yet given to a connection, and the size
}

// newDownload prepares to fetch the archive at r.url. It will call locate, unless
// that is nil, if r.url is nil or has expired.
func (c *Client) newDownload(r request, sink Sink, locate func(context.Context) (*url.URL, error)) *download {
	return &download{client: c, archiveURL: &archiveURL{client: c, request: r, locate: locate}, sink: &sizedOnce{Sink: sink}}
}

// run fetches the archive, in parallel ranges if its host has them.
func (d *download) run(ctx context.Context) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.begin(groupCtx, group) })
	if err := group.Wait(); !errors.Is(err, errNoRanges) {
		return err
	}
	return d.downloadWhole(ctx, nil)
}

// begin asks for the first range. The reply's header tells the size, so the
// other connections start while its body is still arriving.
func (d *download) begin(ctx context.Context, group *errgroup.Group) error {
	var reply *http.Response
	err := d.client.retry(ctx, archiveTries, func(func()) (err error) {
		reply, err = d.archiveURL.open(ctx, byteRange(0, firstRange)) //nolint:bodyclose // the function that is given it closes it
		return err
	})
	if err != nil {
		return err
	}
	if reply.StatusCode == http.StatusOK {
		return d.downloadWhole(ctx, reply)
	}
	_, total, ok := partOf(reply, 0)
	if !ok {
		reply.Body.Close()
		return errNoRanges
	}
	if total > maxArchive {
		reply.Body.Close()
		return tooLarge("the archive", reply.Request.URL.Host, maxArchive)
	}
	d.sink.Total(total)
	first := min(firstRange, total)
	d.next, d.total = first, total
	for range connections - 1 {
		group.Go(func() error { return d.downloadRanges(ctx) })
	}
	if err := d.downloadRange(ctx, 0, first, reply); err != nil {
		return err
	}
	return d.downloadRanges(ctx)
}

// downloadRanges fetches ranges, front to back, until none is left.
func (d *download) downloadRanges(ctx context.Context) error {
	for {
		d.mu.Lock()
		from, left := d.next, d.total-d.next
		to := from + min(left, max(minRange, min(left/(3*connections), maxRange)))
		d.next = to
		d.mu.Unlock()
		if from == to {
			return nil
		}
		if err := d.downloadRange(ctx, from, to, nil); err != nil {
			return err
		}
	}
}

// downloadRange fetches one range, resuming after each break. It starts with reply if
// that is not nil.
func (d *download) downloadRange(ctx context.Context, from, to int64, reply *http.Response) error {
	return errNoRangesIfBusy(d.client.retry(ctx, archiveTries, func(progressed func()) error {
		for from < to {
			n, err := d.copyRange(ctx, from, to, reply)
			from, reply = from+n, nil
			if n >= minProgress {
				progressed()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

// copyRange makes one request for a range, unless it is given the reply to one.
// A host may send less than was asked for.
func (d *download) copyRange(ctx context.Context, from, to int64, reply *http.Response) (n int64, err error) {
	if reply == nil {
		if reply, err = d.archiveURL.open(ctx, byteRange(from, to)); err != nil {
			return 0, err
		}
	}
	defer reply.Body.Close()
	end, total, ok := partOf(reply, from)
	if !ok || total != d.total {
		return 0, errNoRanges
	}
	host := reply.Request.URL.Host
	if n, err = d.copy(ctx, host, from, io.LimitReader(reply.Body, min(end, to)-from)); err != nil {
		return n, err
	}
	discard(reply)
	if from+n < to && n < minProgress {
		return n, &OutageError{Host: host, Cause: io.ErrUnexpectedEOF}
	}
	return n, nil
}

// errNoRangesIfBusy is for a host that turns further connections away and names no
// time to come back. It may still take the one plain request that a client makes.
func errNoRangesIfBusy(err error) error {
	outage, ok := errors.AsType[*OutageError](err)
	if ok && outage.retryAfter == 0 && (outage.Status == http.StatusTooManyRequests || outage.Status == http.StatusServiceUnavailable) {
		return errNoRanges
	}
	return err
}

// downloadWhole fetches the archive in one piece, from its start after each break. It
// starts with reply if that is not nil.
func (d *download) downloadWhole(ctx context.Context, reply *http.Response) error {
	var furthest int64
	return d.client.retry(ctx, archiveTries, func(progressed func()) error {
		n, err := d.copyWhole(ctx, reply)
		reply = nil
		if n >= furthest+minProgress {
			furthest = n
			progressed()
		}
		return err
	})
}

func (d *download) copyWhole(ctx context.Context, reply *http.Response) (_ int64, err error) {
	if reply == nil {
		if reply, err = d.archiveURL.open(ctx, ""); err != nil {
			return 0, err
		}
	}
	defer reply.Body.Close()
	host := reply.Request.URL.Host
	if reply.StatusCode != http.StatusOK {
		return 0, statusError(reply, documentSpec{what: "the archive"})
	}
	if reply.ContentLength > maxArchive {
		return 0, tooLarge("the archive", host, maxArchive)
	}
	if reply.ContentLength >= 0 && !encoded(reply) {
		d.sink.Total(reply.ContentLength)
	}
	body, err := decoded(reply)
	if err != nil {
		return 0, asOutage(ctx, host, err)
	}
	n, err := d.copy(ctx, host, 0, body)
	if err == nil {
		d.sink.Total(n)
	}
	return n, err
}

// buffers keeps a large archive from making a buffer for each range.
var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// copy moves body to the sink. Only the reader's errors are outages.
func (d *download) copy(ctx context.Context, host string, offset int64, body io.Reader) (written int64, err error) {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	for {
		// TLS hands over 16 KiB at a time; gathering more saves system calls.
		n, readErr := 0, error(nil)
		for n < len(buffer)/2 && readErr == nil {
			var more int
			more, readErr = body.Read(buffer[n:])
			n += more
		}
		if offset+written+int64(n) > maxArchive {
			return written, tooLarge("the archive", host, maxArchive)
		}
		if n > 0 {
			if _, err := d.sink.WriteAt(buffer[:n], offset+written); err != nil {
				return written, err
			}
			written += int64(n)
		}
		if readErr == io.EOF { //nolint:errorlint // only a bare EOF is a clean end
			return written, nil
		}
		if readErr != nil {
			return written, asOutage(ctx, host, readErr)
		}
	}
}

func byteRange(from, to int64) string { return fmt.Sprintf("bytes=%d-%d", from, to-1) }

// partOf reads the header of a partial reply that should begin at from. It
// gives the offset after its last byte, and the archive's size.
func partOf(reply *http.Response, from int64) (end, total int64, ok bool) {
	var first, last int64
	_, err := fmt.Sscanf(reply.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &total)
	// The ranges of an encoded reply are not the archive's.
	ok = err == nil && reply.StatusCode == http.StatusPartialContent && !encoded(reply) && first == from && first <= last && last < total
	return last + 1, total, ok
}
